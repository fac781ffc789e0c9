# Feature fusion: one stream, the concatenation of the audio and video models' features.
model:
  gaussians:
    rounds:
      - {align: given, passes: 2, gaussians: 2}
      - {align: given, passes: 4, gaussians: 4}

# Hierarchical LDA: a second LDA and MLLT over the audio and video models' features.
steps:
  - lda: {dims: 60}
  - mllt
model:
  gaussians:
    rounds:
      - {align: given, passes: 2, gaussians: 2}
      - {align: given, passes: 4, gaussians: 4}

# The full ROI, with jaw and cheeks, gives a lower WER than the lips alone.
extractor:
  dct: {count: 90, size: 96}
steps:
  - normalise
  - splice: {context: 2, stride: 4}
  - lda: {dims: 60}
  - mllt
model:
  gaussians:
    rounds:
      - {align: given, passes: 2, gaussians: 2}
      - {align: given, passes: 2, gaussians: 4}
      - {align: viterbi, passes: 3, gaussians: 8}  # realign: the video's state boundaries differ

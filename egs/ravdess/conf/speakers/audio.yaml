extractor:
  mfcc: {bands: 40, cepstra: 20}
steps:
  - normalise
  - deltas: {order: 1}
model:
  gaussians:
    rounds:
      - {align: given, passes: 1, gaussians: 2}
      - {align: viterbi, passes: 1}
      - {align: given, passes: 4, gaussians: 32}

# The audio stream for word HMMs, whose many states need few Gaussians each.
extractor:
  mfcc: {bands: 40, cepstra: 20}
steps:
  - normalise
  - deltas: {order: 1}
model:
  gaussians:
    rounds:
      - {align: viterbi, passes: 2}
      - {align: viterbi, passes: 2, gaussians: 2}

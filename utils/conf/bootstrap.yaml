# A small model that is only used to align the training set.
extractor: mfcc
steps: [normalise, deltas]
model:
  gaussians:
    rounds:
      - {align: viterbi, passes: 2}
      - {align: viterbi, passes: 2, gaussians: 2}

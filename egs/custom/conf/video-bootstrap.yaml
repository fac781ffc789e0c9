# Aligns the training set of a corpus that has no audio.
extractor:
  dct: {count: 20, size: 80}
steps:
  - normalise: {variance: true}
  - deltas: {context: 4}
model:
  gaussians:
    rounds:
      - {align: baum-welch, passes: 6}
      - {align: baum-welch, passes: 4, gaussians: 2}

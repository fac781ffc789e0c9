# For unseen speakers: per-cut variance normalization, and few LDA dimensions.
extractor:
  dct: {count: 44, size: 80}
steps:
  - normalise: {variance: true}
  - splice: {context: 2, stride: 4}
  - lda: {dims: 30, shrinkage: 0.05}
  - mllt
model:
  gaussians:
    rounds:
      - {align: given, passes: 2, gaussians: 2}
      - {align: given, passes: 4, gaussians: 4}

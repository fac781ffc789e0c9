# The lips and the eyebrows.
extractor:
  concat:
    pipelines: [{extractor: points}, {extractor: brow_faps}]
steps:
  - lda: {dims: 48, shrinkage: 0.01}
model:
  gaussians:
    rounds:
      - {align: given, passes: 6, gaussians: 16}

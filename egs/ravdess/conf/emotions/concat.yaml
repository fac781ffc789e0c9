extractor:
  concat:
    pipelines: [{extractor: lip_faps}, {extractor: brow_faps}]
steps:
  - pca: {dims: 14}
  - deltas: {order: 1, context: 4}
model:
  gaussians:
    rounds:
      - {align: given, passes: 2, gaussians: 2}
      - {align: baum-welch, passes: 1}

extractor:
  concat:
    pipelines: [{extractor: points}, {extractor: brow_faps}, {extractor: head_motion}]
model: summary

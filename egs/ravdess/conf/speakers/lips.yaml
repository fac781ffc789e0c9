# Both lip contours, normalized for the face's position, scale and rotation.
extractor: points
steps:
  - lda: {dims: 40, shrinkage: 0.01}
model:
  gaussians:
    rounds:
      - {align: given, passes: 6, gaussians: 16}

# The audio system with a Wiener filter front end.
extractor: wiener-mfcc
steps:
  - normalise
  - splice: {context: 3}
  - lda: {dims: 40}
  - mllt
model:
  gaussians:
    rounds:
      - {align: given, passes: 2, gaussians: 2}
      - {align: given, passes: 3, gaussians: 4}
      - {align: baum-welch, passes: 1}

extractor: prosody
steps:
  - deltas: {order: 1, context: 4}
model:
  gaussians:
    rounds:
      - {align: given, passes: 4, gaussians: 8}
      - {align: baum-welch, passes: 1}

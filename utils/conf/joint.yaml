# A multi-stream HMM whose streams are re-estimated together.
weights: [0.7, 0.3]
rounds:
  - {align: baum-welch, passes: 2}

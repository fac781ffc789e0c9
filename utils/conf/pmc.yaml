# Parallel model combination. It needs cepstra and their deltas, with no projection.
extractor: mfcc
steps: [normalise, deltas]
model:
  pmc:
    quiet: 0.6  # the approximate fraction of silence frames in a cut
    rounds:
      - {align: given, passes: 2, gaussians: 2}
      - {align: given, passes: 3, gaussians: 4}
      - {align: baum-welch, passes: 1}

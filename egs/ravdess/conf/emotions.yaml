states: 3
folds: 6
streams:
  - emotions/lips.yaml
  - emotions/brows.yaml
  - emotions/concat.yaml
  - emotions/prosody.yaml
  - emotions/face-summary.yaml
  - emotions/prosody-summary.yaml
  - emotions/spectrum-summary.yaml
# A clip is classified by the last system whose streams are all available.
systems:
  eyebrows: [brows]
  outer lips: [lips]
  concatenated: [concat]
  multi-stream: [lips, brows]
  pitch and energy: [prosody]
  multi-stream with voice: [lips, brows, prosody]
  voice: [prosody, prosody-summary, spectrum-summary]
  face: [lips, brows, face-summary]
  face and voice: [lips, brows, face-summary, prosody, prosody-summary, spectrum-summary]

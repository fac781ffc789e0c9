# For unseen speakers, so it keeps the default shift, flip and lighting augmentation.
extractor:
  dct: {count: 120, size: 64}
steps: [normalise]
model:
  network:
    epochs: 60

# For a seen speaker, whose face is asymmetric and whose ROI is stable: no flips, and small shifts.
extractor:
  dct: {count: 200, size: 96}
steps: [normalise]
model:
  network:
    epochs: 100
    augment: {flip: false, shift: 0.015, lighting: 0.1, mixup: 0.3, crossovers: 1}

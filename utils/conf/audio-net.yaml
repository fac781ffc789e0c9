# Noise is resampled in every epoch, so the audio needs little other augmentation.
extractor:
  fbank: {bands: 40}
steps: [normalise]
model:
  network:
    epochs: 40
    augment: {mixup: 0, noise: 0.1, time_masks: 0.05}

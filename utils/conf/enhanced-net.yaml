# Non-linear bimodal enhancement: as enhanced.yaml, with a network in place of the linear map.
model:
  network_enhancement:
    width: 160
    dilations: [1, 2]
    dropout: 0
    epochs: 10
    augment: {time_masks: 0, band_masks: 0, mixup: 0, noise: 0, offset: 0, stream_dropout: 0}

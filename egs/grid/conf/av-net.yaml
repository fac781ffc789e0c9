# One network over the features of audio-net and video-net, with stream dropout.
model:
  network:
    epochs: 40
    augment: {flip: false, shift: 0.015, lighting: 0.1, mixup: 0, crossovers: 1}

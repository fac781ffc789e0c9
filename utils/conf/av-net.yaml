# One network over the features of audio-net and video-net, with stream dropout.
model:
  network:
    epochs: 40

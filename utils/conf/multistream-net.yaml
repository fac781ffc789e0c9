# A state-synchronous multi-stream HMM of the audio and video ensembles.
asynchrony: 0

# The joint network as a third stream, in addition to the audio and video ensembles.
asynchrony: 0

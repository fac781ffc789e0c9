# HiLDA as a third stream, in addition to the audio and video streams that are its input.
asynchrony: 0

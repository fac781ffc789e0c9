# One mixture for all speech, and one for silence.
streams: [speakers/audio.yaml, speakers/lips.yaml, speakers/face.yaml]
systems:
  audio: [audio]
  lips: [lips]
  lips and brows: [face]
  audio and lips: [audio, lips]
  all: [audio, lips, face]

# An HMM for each word of the two sentences.
language:
  units:
    words: {states: 4}
  silence_states: 1
  grammar:
    slots:
      words: [kids dogs, are, talking sitting, by, the, door]
streams: [speakers/words.yaml, speakers/lips.yaml, speakers/face.yaml]
systems:
  audio: [words]
  lips: [lips]
  lips and brows: [face]
  audio and lips: [words, lips]
  all: [words, lips, face]

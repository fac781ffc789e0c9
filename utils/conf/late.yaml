# The video rescores the audio's lattice. `nbest: {sentences: 50}` rescores an n-best list instead.
fusion:
  lattice: {arcs_per_word: 20}

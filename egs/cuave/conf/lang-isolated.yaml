lexicon: lexicon.txt
units:
  words: {states_per_phone: 3}
grammar: isolated

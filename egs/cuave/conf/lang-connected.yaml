# Every still string is zero to nine in order, so the grammar must not be estimated from them.
lexicon: lexicon.txt
units:
  words: {states_per_phone: 3}
grammar: loop

# Whole-word HMMs if every word has enough examples. Otherwise the units are graphemes,
# or phones if you add `lexicon: lexicon.txt` or, for English, `cmudict: true`.
units:
  auto: {examples: 10}
grammar:
  ngram: {order: 3}

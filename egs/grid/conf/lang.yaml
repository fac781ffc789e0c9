lexicon: lexicon.txt
units:
  words: {states_per_phone: 3}
silence_states: 3
grammar:
  slots:
    words:
      - bin lay place set
      - blue green red white
      - at by in with
      - a b c d e f g h i j k l m n o p q r s t u v x y z
      - zero one two three four five six seven eight nine
      - again now please soon

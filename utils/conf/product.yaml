# Within a unit the video may lead or lag the audio by one state. Emissions stay tied to the
# single-stream models, and the transitions between pairs of states are trained.
asynchrony: 1
rounds:
  - {align: viterbi, passes: 1}
update_emissions: false

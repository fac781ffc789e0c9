#!/usr/bin/env bash
# RAVDESS: speaker and emotion recognition, from its videos or from landmark tracks.
#
#   egs/ravdess/run.sh --corpus PATH [--noise-dir DIR]
#
# RAVDESS is licensed for non-commercial use (CC BY-NC-SA 4.0).

# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/../../utils/recipe.sh"

if stage 1 "Prepare and validate the corpus"; then
  python "$root/local/prepare_ravdess.py" "$corpus" "$exp/data" --nj "$nj"
  avsr validate "$exp/data"
fi

if stage 2 "Extract lip, eyebrow and head motion features"; then
  if grep -qs mediapipe "$exp/data/tracker.yaml"; then activate_environment mediapipe; fi
  avsr extract "$exp/data" "$exp/cuts" "$conf"/{speakers,emotions}/*.yaml \
    --tracker "$exp/data/tracker.yaml" "${job_opts[@]}"
fi

if stage 3 "Text-independent speaker recognition"; then
  avsr train-speakers "$exp/speakers/text-independent" --cuts "$exp/cuts" \
    --config "$conf/text-independent.yaml" "${noise_opts[@]}" "${job_opts[@]}"
fi

if stage 4 "Text-dependent speaker recognition"; then
  avsr train-speakers "$exp/speakers/text-dependent" --cuts "$exp/cuts" \
    --config "$conf/text-dependent.yaml" "${noise_opts[@]}" "${job_opts[@]}"
fi

if stage 5 "Speaker recognition with calm enrollment and emotional test speech"; then
  avsr train-speakers "$exp/speakers/calm-enrolment" --cuts "$exp/cuts" \
    --config "$conf/text-independent.yaml" --only "$exp/data/calm_enrolment.txt" \
    "${noise_opts[@]}" "${job_opts[@]}"
fi

if stage 6 "Recognition of the six basic emotions, on unseen actors"; then
  avsr train-emotions "$exp/emotions" --cuts "$exp/cuts" --labels "$exp/data/utt2emotion" \
    --config "$conf/emotions.yaml" "${job_opts[@]}"
fi

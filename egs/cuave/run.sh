#!/usr/bin/env bash
# CUAVE: digits from 36 speakers, from video files to WER tables across noise levels.
#
#   egs/cuave/run.sh --corpus PATH [--noise-dir DIR]
#   egs/cuave/run.sh --demo   the same stages on a small synthetic corpus, whose results do not
#                             predict those on real speech
#
#   --task connected|isolated strings of ten digits, or single digits (default: connected)
#   --part still|moving|all   the part of each recording (default: still)
#   --split NAME|DIR          independent (default), even-odd, gurbuz-gowdy, dependent, or a
#                             directory that lists speakers in train.txt, dev.txt and test.txt
#   --folds N --fold K        cross-validate by speaker, and test on fold K of N
#   --compare-features true   also Table 1 of Gurbuz and Gowdy, and their variations
#   --compare-fusion true     also the other fusion methods, noise compensation and matched training
#   --degrade-video true      also test on degraded video
#   --neural true             also train networks, which take longer and make fewer errors
#   --device cpu|cuda         the device that trains the networks (default: cpu)
#   --example ID              the test cut whose alignments the report shows (default: the first)
demo=false task=connected part=still split=independent folds='' fold=''
compare_features=false compare_fusion=false degrade_video=false example=
neural=false device=cpu

# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/../../utils/recipe.sh"

systems=(audio video multistream audio.multi multistream.multi product.multi)
if $compare_fusion; then add_systems "$root/local/train_baselines.sh"; fi
if $neural; then add_systems "$root/local/train_networks.sh"; fi

if $demo && stage 0 "Generate the demo corpus"; then
  [[ -z $corpus ]] || die "--demo and --corpus are mutually exclusive."
  python "$root/local/make_demo_corpus.py" "$exp/corpus" --nj "$nj"
fi
corpus=${corpus:-$exp/corpus}

if stage 1 "Prepare and validate the corpus"; then
  python "$root/local/prepare_cuave.py" "$corpus" "$exp/data" --task "$task" --part "$part" \
    --split "$split" ${folds:+--folds "$folds"} ${fold:+--fold "$fold"} "${job_opts[@]}"
  if [[ $split == dependent ]]; then
    avsr validate "$exp/data"
  else
    avsr validate "$exp/data" --speaker-independent
  fi
  avsr lang "$exp/lang" --cuts "$exp/data/train.jsonl.gz" --config "$conf/lang-$task.yaml"
fi

if stage 2 "Track the lips and extract visual features"; then
  configs=("$(get_config_path video)")
  if $neural; then configs+=("$(get_config_path video-net)"); fi
  avsr extract "$exp/data" "$exp/cuts" "${configs[@]}" --tracker "$(get_config_path tracker)" "${job_opts[@]}"
fi

if stage 3 "Train the audio models, clean and multi-condition"; then
  avsr train "$exp/models/bootstrap" --config "$(get_config_path bootstrap)" \
    --cuts "$exp/cuts/train.jsonl.gz" --lang "$exp/lang" "${train_opts[@]}"
  avsr train "$exp/models/audio" --config "$(get_config_path audio)" \
    --cuts "$exp/cuts/train.jsonl.gz" --align-with "$exp/models/bootstrap" "${train_opts[@]}"
  avsr train "$exp/models/audio.multi" --config "$(get_config_path audio)" \
    --cuts "$exp/cuts/train.jsonl.gz" --align-with "$exp/models/audio" --training multi "${train_opts[@]}"
fi

if stage 4 "Train the video model on the audio model's alignments"; then
  avsr train "$exp/models/video" --config "$(get_config_path video)" \
    --cuts "$exp/cuts/train.jsonl.gz" --align-with "$exp/models/audio" "${train_opts[@]}"
fi

if stage 5 "Combine the streams"; then
  avsr combine "$exp/models/multistream" "$exp/models/audio" "$exp/models/video" \
    --config "$(get_config_path multistream)" --cuts "$exp/cuts/train.jsonl.gz" "${common_opts[@]}"
  avsr combine "$exp/models/multistream.multi" "$exp/models/audio.multi" "$exp/models/video" \
    --config "$(get_config_path multistream)" --cuts "$exp/cuts/train.jsonl.gz" "${common_opts[@]}"
  avsr combine "$exp/models/product.multi" "$exp/models/audio.multi" "$exp/models/video" \
    --config "$(get_config_path product)" --cuts "$exp/cuts/train.jsonl.gz" "${common_opts[@]}"
  if $compare_fusion; then "$root/local/train_baselines.sh" "${recipe_opts[@]}"; fi
fi

if $neural && stage 5 "Train and combine the networks"; then
  "$root/local/train_networks.sh" --device "$device" "${recipe_opts[@]}"
fi

models=() tuned_models=()
for system in "${systems[@]}"; do
  models+=("$exp/models/$system") tuned_models+=("$exp/tuned/$system")
done

if stage 6 "Tune on dev, and select the final system"; then
  avsr tune "$exp/tuned" "${models[@]}" --cuts "$exp/cuts/dev.jsonl.gz" "${common_opts[@]}"
  avsr decode "$exp/decode/dev.jsonl" "${tuned_models[@]}" \
    --cuts "$exp/cuts/dev.jsonl.gz" --partition dev "${common_opts[@]}"
  avsr choose "$exp/final" "${tuned_models[@]}" \
    --cuts "$exp/cuts/dev.jsonl.gz" --decoded "$exp/decode/dev.jsonl"
fi

if stage 7 "Decode the test set in every condition"; then
  remove_files "$exp"/decode/{adapted,degraded}.*.jsonl # they may be from earlier models
  avsr decode "$exp/decode/test.jsonl" "${tuned_models[@]}" "$exp/final" \
    --cuts "$exp/cuts/test.jsonl.gz" --partition test "${common_opts[@]}"
  while IFS= read -r -u 3 name; do
    avsr decode "$exp/decode/$name.jsonl" "${tuned_models[@]}" "$exp/final" --only clean \
      --cuts "$exp/cuts/$name.jsonl.gz" --partition test "${common_opts[@]}"
  done 3< <(list_extra_splits)
  if $degrade_video; then "$root/local/decode_degraded.sh" "${recipe_opts[@]}"; fi
fi

if stage 8 "Write the tables and the report"; then
  avsr inspect "$exp/decode/example.json" "$exp/final" --cuts "$exp/cuts/test.jsonl.gz" \
    ${example:+--cut "$example"} "${noise_opts[@]}"
  avsr report "$exp"
fi

if $compare_features && stage 9 "Reproduce Table 1 of Gurbuz and Gowdy, for unseen and seen speakers"; then
  unseen_split=gurbuz-gowdy
  if $demo; then unseen_split=independent; fi # the demo has fewer speakers than the paper
  for name in "$unseen_split" dependent; do
    python "$root/local/prepare_cuave.py" "$corpus" "$exp/table1/$name/data" --task connected \
      --split "$name" "${job_opts[@]}"
    "$root/local/compare_features.sh" --tables table1 --data "$exp/table1/$name/data" \
      --out-dir "$exp/table1/$name" "${recipe_opts[@]}"
  done
fi

#!/usr/bin/env bash
# GRID: six-word sentences, from video files to WER tables across noise levels.
#
#   egs/grid/run.sh --corpus PATH [--noise-dir DIR]
#
#   --word-times true|false   initialize from GRID's word times, or flat-start (default: true)
#   --split seen|unseen       test on the training speakers or on others; `seen` uses the corpus's
#                             splits/ directory if it has one (default: seen)
#   --compare-features true   also compare all visual and audio features
#   --compare-fusion true     also the other fusion methods, noise compensation and matched training
#   --degrade-video true      also test on degraded video
#   --neural true             also train networks, which take longer and make fewer errors
#   --device cpu|cuda         the device that trains the networks (default: cpu)
#   --example ID              the test cut whose alignments the report shows (default: the first)
word_times=true split=seen
compare_features=false compare_fusion=false degrade_video=false example=
neural=false device=cpu

# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/../../utils/recipe.sh"

systems=(audio video multistream audio.multi multistream.multi product.multi)
if $compare_fusion; then add_systems "$root/local/train_baselines.sh"; fi
if $neural; then add_systems "$root/local/train_networks.sh"; fi

if stage 1 "Prepare and validate the corpus"; then
  python "$root/local/prepare_grid.py" "$corpus" "$exp/data" --word-times "$word_times" --split "$split" --nj "$nj"
  avsr validate "$exp/data"
  avsr lang "$exp/lang" --cuts "$exp/data/train.jsonl.gz" --config "$conf/lang.yaml"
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

if $compare_features && stage 9 "Compare the features"; then
  "$root/local/compare_features.sh" "${recipe_opts[@]}"
fi

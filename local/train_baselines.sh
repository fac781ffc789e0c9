#!/usr/bin/env bash
# Train the systems that `run.sh --compare-fusion true` adds: the other fusion methods, noise
# compensation, and matched-condition training. It needs the models of stages 3 and 4.
#
#   --list-systems            only print the names of the systems
list_systems=false
HAS_STAGES=false
# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/../utils/recipe.sh"

matched_conditions=(white_20 white_10 white_5 white_0 white_-5)
if $list_systems; then
  echo {concat,hilda,hybrid}{,.multi} product joint.multi subtraction wiener pmc enhanced.multi \
    "${matched_conditions[@]/#/audio.}" "${matched_conditions[@]/#/multistream.}" late.multi
  exit
fi
models=$exp/models train_cuts=$exp/cuts/train.jsonl.gz

# Feature fusion, and hybrid fusion with HiLDA as a third stream.
for training in clean multi; do
  if [[ $training == clean ]]; then suffix=; else suffix=.$training; fi
  for system in concat hilda; do
    avsr train "$models/$system$suffix" --config "$(get_config_path "$system")" --cuts "$train_cuts" \
      --align-with "$models/audio" --features-from "$models/audio$suffix" --features-from "$models/video" \
      --training "$training" "${train_opts[@]}"
  done
  avsr combine "$models/hybrid$suffix" "$models/audio$suffix" "$models/video" "$models/hilda$suffix" \
    --config "$(get_config_path hybrid)" --cuts "$train_cuts" "${common_opts[@]}"
done

# Decision fusion.
avsr combine "$models/product" "$models/audio" "$models/video" \
  --config "$(get_config_path product)" --cuts "$train_cuts" "${common_opts[@]}"
for system in joint late; do
  avsr combine "$models/$system.multi" "$models/audio.multi" "$models/video" \
    --config "$(get_config_path "$system")" --cuts "$train_cuts" "${common_opts[@]}"
done

# Noise compensation.
for system in subtraction wiener pmc; do
  avsr train "$models/$system" --config "$(get_config_path "$system")" --cuts "$train_cuts" \
    --align-with "$models/audio" "${train_opts[@]}"
done
avsr train "$models/enhanced.multi" --config "$(get_config_path enhanced)" --cuts "$train_cuts" \
  --align-with "$models/audio" --features-from "$models/audio" --features-from "$models/video" \
  --training multi "${train_opts[@]}"

# Matched-condition training.
for condition in "${matched_conditions[@]}"; do
  avsr train "$models/audio.$condition" --config "$(get_config_path audio)" --cuts "$train_cuts" \
    --align-with "$models/audio" --training "$condition" "${train_opts[@]}"
  avsr combine "$models/multistream.$condition" "$models/audio.$condition" "$models/video" \
    --config "$(get_config_path multistream)" --cuts "$train_cuts" "${common_opts[@]}"
done

#!/usr/bin/env bash
# Train the systems that `run.sh --neural true` adds, on the alignments of the GMM-HMMs of stages
# 3 and 4. Stage 2 must have extracted the features of video-net.yaml.
#
#   --modalities audio|video|both  the modalities of the corpus (default: both)
#   --device cpu|cuda              the device that trains the networks (default: cpu)
#   --list-systems                 only print the names of the systems
modalities=both device=cpu list_systems=false
HAS_STAGES=false
# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/../utils/recipe.sh"

check_choice modalities audio video both
if $list_systems; then
  [[ $modalities == video ]] || echo audio-{net,blend}.multi
  [[ $modalities == audio ]] || echo video-{net,blend}
  [[ $modalities != both ]] || echo {av,multistream,hybrid,enhanced}-net.multi enhanced.multi
  exit
fi
models=$exp/models train_cuts=$exp/cuts/train.jsonl.gz

if [[ $modalities != video ]]; then
  avsr train "$models/audio-net.multi" --config "$(get_config_path audio-net)" --cuts "$train_cuts" \
    --align-with "$models/audio" --training multi "${train_opts[@]}"
  avsr combine "$models/audio-blend.multi" "$models/audio-net.multi" "$models/audio.multi" \
    --config "$(get_config_path audio-blend)" --cuts "$train_cuts" "${common_opts[@]}"
fi

if [[ $modalities != audio ]]; then
  avsr train "$models/video-net" --config "$(get_config_path video-net)" --cuts "$train_cuts" \
    --align-with "$models/video" "${train_opts[@]}"
  avsr combine "$models/video-blend" "$models/video-net" "$models/video" \
    --config "$(get_config_path video-blend)" --cuts "$train_cuts" "${common_opts[@]}"
fi

if [[ $modalities == both ]]; then
  avsr train "$models/av-net.multi" --config "$(get_config_path av-net)" --cuts "$train_cuts" \
    --align-with "$models/audio" --features-from "$models/audio-net.multi" --features-from "$models/video-net" \
    --training multi "${train_opts[@]}"
  avsr combine "$models/multistream-net.multi" "$models/audio-blend.multi" "$models/video-blend" \
    --config "$(get_config_path multistream-net)" --cuts "$train_cuts" "${common_opts[@]}"
  avsr combine "$models/hybrid-net.multi" "$models/audio-blend.multi" "$models/video-blend" "$models/av-net.multi" \
    --config "$(get_config_path hybrid-net)" --cuts "$train_cuts" "${common_opts[@]}"
  # Bimodal feature enhancement, linear and with a network.
  for system in enhanced enhanced-net; do
    avsr train "$models/$system.multi" --config "$(get_config_path "$system")" --cuts "$train_cuts" \
      --align-with "$models/audio" --features-from "$models/audio" --features-from "$models/video" \
      --training multi "${train_opts[@]}"
  done
fi

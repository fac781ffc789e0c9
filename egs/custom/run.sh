#!/usr/bin/env bash
# A custom corpus, from clips and transcripts to a WER table and a recognizer.
#
#   egs/custom/run.sh --corpus PATH [--noise-dir DIR]
#
# PATH is a directory of clips with a transcript beside each, a CSV or TSV table, a Kaldi data
# directory, or Lhotse manifests.
#
#   --split NAME|DIR          auto (default), independent, dependent, or a directory that lists
#                             speakers in train.txt, dev.txt and test.txt
#   --normalise false         keep the transcripts' case and punctuation
#   --allow-pipes true        run the commands in a Kaldi wav.scp
#   --compare-fusion true     also the other fusion methods, noise compensation and matched training
#   --degrade-video true      also test on degraded video
#   --neural true             also train networks, which take longer and make fewer errors
#   --device cpu|cuda         the device that trains the networks (default: cpu)
#   --example ID              the test cut whose alignments the report shows (default: the first)
split=auto normalise=true allow_pipes=false
compare_fusion=false degrade_video=false example=
neural=false device=cpu

# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/../../utils/recipe.sh"

if stage 1 "Prepare and validate the corpus"; then
  python "$root/local/prepare_custom.py" "$corpus" "$exp/data" --split "$split" --normalise "$normalise" \
    --allow-pipes "$allow_pipes" "${job_opts[@]}"
  avsr validate "$exp/data"
  avsr lang "$exp/lang" --cuts "$exp/data/train.jsonl.gz" --config "$conf/lang.yaml"
fi
((stop_stage > 1)) || exit 0

if ! $dry_run; then
  modalities=$(avsr validate "$exp/data" --streams)
elif ! modalities=$(query_avsr validate "$exp/data" --streams); then
  modalities=both
  printf '\n# The corpus is not prepared yet. These commands assume that it has audio and video.\n'
fi
case $modalities in
  audio) systems=(audio audio.multi) ;;
  video) systems=(video) ;;
  both) systems=(audio video audio.multi multistream.multi) ;;
esac
if $compare_fusion || $degrade_video; then
  [[ $modalities == both ]] ||
    die "--compare-fusion and --degrade-video require audio and video, but the corpus has only $modalities."
fi
if $compare_fusion; then add_systems "$root/local/train_baselines.sh"; fi
if $neural; then add_systems "$root/local/train_networks.sh" --modalities "$modalities"; fi

if stage 2 "Track the lips and extract visual features"; then
  configs=("$(get_config_path video)" "$(get_config_path video-bootstrap)")
  if $neural && [[ $modalities != audio ]]; then configs+=("$(get_config_path video-net)"); fi
  avsr extract "$exp/data" "$exp/cuts" "${configs[@]}" --tracker "$(get_config_path tracker)" "${job_opts[@]}"
fi

if [[ $modalities != video ]] && stage 3 "Train the audio models, clean and multi-condition"; then
  avsr train "$exp/models/bootstrap" --config "$(get_config_path bootstrap)" \
    --cuts "$exp/cuts/train.jsonl.gz" --lang "$exp/lang" "${train_opts[@]}"
  # Tie the context-dependent states of phones or graphemes with a decision tree.
  avsr lang "$exp/lang.tied" --tie "$exp/models/bootstrap" --config "$conf/lang.yaml" \
    --cuts "$exp/cuts/train.jsonl.gz" "${job_opts[@]}"
  avsr train "$exp/models/audio" --config "$(get_config_path audio)" \
    --cuts "$exp/cuts/train.jsonl.gz" --align-with "$exp/models/bootstrap" --lang "$exp/lang.tied" "${train_opts[@]}"
  avsr train "$exp/models/audio.multi" --config "$(get_config_path audio)" \
    --cuts "$exp/cuts/train.jsonl.gz" --align-with "$exp/models/audio" --training multi "${train_opts[@]}"
fi

if [[ $modalities != audio ]] && stage 4 "Train the video model"; then
  alignment_model=$exp/models/audio
  if [[ $modalities == video ]]; then
    alignment_model=$exp/models/video-bootstrap
    avsr train "$exp/models/video-bootstrap" --config "$(get_config_path video-bootstrap)" \
      --cuts "$exp/cuts/train.jsonl.gz" --lang "$exp/lang" "${train_opts[@]}"
  fi
  avsr train "$exp/models/video" --config "$(get_config_path video)" \
    --cuts "$exp/cuts/train.jsonl.gz" --align-with "$alignment_model" "${train_opts[@]}"
fi

if [[ $modalities == both ]] && stage 5 "Combine the streams"; then
  avsr combine "$exp/models/multistream.multi" "$exp/models/audio.multi" "$exp/models/video" \
    --config "$(get_config_path multistream)" --cuts "$exp/cuts/train.jsonl.gz" "${common_opts[@]}"
  if $compare_fusion; then "$root/local/train_baselines.sh" "${recipe_opts[@]}"; fi
fi

if $neural && stage 5 "Train and combine the networks"; then
  "$root/local/train_networks.sh" --modalities "$modalities" --device "$device" "${recipe_opts[@]}"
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

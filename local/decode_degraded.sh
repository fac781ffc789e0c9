#!/usr/bin/env bash
# Decode the test set with degraded video, as `run.sh --degrade-video true` does: with the tuned
# models of stage 6 (mismatched), and with models trained on the degradation (matched).
HAS_STAGES=false
# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/../utils/recipe.sh"

degradations=(
  frame_rate_{12.5,8,5} pixel_noise_{10,30,60} blur_{1,2,4} dropped_{0.3,0.6} covered_{0.25,0.5}
  offset_{-0.24,-0.12,0.12,0.24}
)
matched_degradations=(frame_rate_8 pixel_noise_30 blur_4)

for degradation in "${degradations[@]}"; do
  dir=$exp/degraded/$degradation
  avsr extract "$exp/data" "$dir/cuts" "$exp/tuned/video" "$exp/final" --degrade "$degradation" \
    --split test --tracker "$(get_config_path tracker)" "${job_opts[@]}"
  avsr decode "$exp/decode/degraded.$degradation.mismatched.jsonl" \
    "$exp/tuned/video" "$exp/tuned/multistream.multi" "$exp/final" --only clean --only white_0 \
    --cuts "$dir/cuts/test.jsonl.gz" --partition test "${common_opts[@]}"
done

for degradation in "${matched_degradations[@]}"; do
  dir=$exp/degraded/$degradation
  avsr extract "$exp/data" "$dir/cuts" "$exp/tuned/video" "$exp/final" --degrade "$degradation" \
    --split train --split dev --split test --tracker "$(get_config_path tracker)" "${job_opts[@]}"
  avsr train "$dir/video" --config "$(get_config_path video)" --cuts "$dir/cuts/train.jsonl.gz" \
    --align-with "$exp/models/audio" "${common_opts[@]}"
  avsr combine "$dir/multistream" "$exp/models/audio.multi" "$dir/video" \
    --config "$(get_config_path multistream)" --cuts "$dir/cuts/train.jsonl.gz" "${common_opts[@]}"
  avsr tune "$dir/tuned" "$dir/video" "$dir/multistream" --cuts "$dir/cuts/dev.jsonl.gz" "${common_opts[@]}"
  avsr decode "$exp/decode/degraded.$degradation.matched.jsonl" \
    "$dir/tuned/video" "$dir/tuned/multistream" --only clean --only white_0 \
    --cuts "$dir/cuts/test.jsonl.gz" --partition test "${common_opts[@]}"
done

#!/usr/bin/env bash
# Decode the clean test set with unsupervised speaker adaptation. Run it after stage 7, and then
# stage 8 to add its results to the report.
#
#   --systems 'NAME...'       the systems of EXP/tuned to adapt, in addition to EXP/final
systems=
HAS_STAGES=false
# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/../utils/recipe.sh"

models=()
# shellcheck disable=SC2128  # a string here, unlike in run.sh
for system in $systems; do models+=("$exp/tuned/$system"); done
models+=("$exp/final")

avsr decode "$exp/decode/adapted.test.jsonl" "${models[@]}" --adapt "$(get_config_path adapt)" --only clean \
  --cuts "$exp/cuts/test.jsonl.gz" --partition test "${common_opts[@]}"

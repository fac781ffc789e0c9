#!/usr/bin/env bash
# Train, tune and score every row of a feature comparison, as `run.sh --compare-features true` does.
#
#   --tables NAME             the config CONF/NAME.yaml (default: features)
#   --data DIR                the manifests (default: EXP/data)
#   --out-dir DIR             where comparison.md and comparison.csv are written (default: EXP/NAME)
tables=features data='' out_dir=''
HAS_STAGES=false
# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/../utils/recipe.sh"

avsr compare "${out_dir:-$exp/$tables}" --data "${data:-$exp/data}" --config "$(get_config_path "$tables")" \
  --shared-conf "$root/utils/conf" --tracker "$(get_config_path tracker)" --engine "$engine" "${job_opts[@]}"

#!/usr/bin/env bash
# Time avsr beside Kaldi and MediaPipe on one core, and print the ratios. Run nothing else meanwhile.
#
#   benchmarks/run.sh GRID_DIR NOISE_DIR WORK_DIR
#
# GRID_DIR has video/, align/ and splits/, and NOISE_DIR has cafe.flac. The peers are installed in
# WORK_DIR on first use, which needs micromamba.
set -euo pipefail
here=$(dirname "$0")
(($# == 3)) || { sed -n '2,7s/^# \{0,1\}//p' "$0" >&2 && exit 1; }
work=$3

# shellcheck source=path.sh
. "$here/../path.sh"
if [[ ! -x $work/kaldi/bin/compute-wer ]]; then
  micromamba create --quiet --yes --prefix "$work/kaldi" -c conda-forge 'kaldi=5.5.1172=cpu*'
fi
if ! "$work/peer/bin/python" -c 'import mediapipe, kaldiio' 2>/dev/null; then
  # The last MediaPipe that includes its face model has no build for later Pythons.
  micromamba create --quiet --yes --prefix "$work/peer" -c conda-forge python=3.12 pip
  "$work/peer/bin/python" -m pip install --quiet mediapipe==0.10.21 av soundfile kaldiio
fi
PATH=$PATH:$work/kaldi/bin PYTHONPATH=$here/.. python -m benchmarks.speed "$@"

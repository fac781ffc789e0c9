#!/usr/bin/env bash
# Set up the environment if necessary, then run the tests. Arguments are passed to pytest.
set -euo pipefail
unset CDPATH

root=$(cd "$(dirname "$0")/.." && pwd)
export AVSR_EXTRAS=test,${AVSR_EXTRAS:-}
# shellcheck source=path.sh
. "$root/path.sh"
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

cd "$root"
if ! python -c 'import pytest' 2>/dev/null; then
  echo "test.sh: the active environment has no pytest; run: pip install -e '${root}[test]'" >&2
  exit 1
fi
python -m pytest "$@"

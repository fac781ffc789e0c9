# shellcheck shell=bash
# Source this file to put `avsr` and its `python` on PATH. The first use creates an environment,
# unless the active one has avsr. utils/setup_env.sh lists the variables that change this.

avsr_python=$(bash "$(dirname "${BASH_SOURCE[0]:-$0}")/utils/setup_env.sh") || return
export PATH="${avsr_python%/*}:$PATH"

# The directory of a system Python may contain neither executable.
[ -x "${avsr_python%/*}/python" ] || python() { "$avsr_python" "$@"; }
[ -x "${avsr_python%/*}/avsr" ] || avsr() { "$avsr_python" -m avsr "$@"; }

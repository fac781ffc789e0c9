#!/usr/bin/env bash
# Print the path of a Python that has avsr. If there is none, create its environment with uv.
# With --no-install, write nothing and fail if there is none.
#
#   AVSR_ENV     the environment's directory (default: the active one if it has avsr, else .venv)
#   AVSR_EXTRAS  optional dependencies to install, such as test,lint
#   AVSR_K2      true: provide k2. false: create the environment without k2.
#                Unset: use the active environment's k2 if it has one.
set -euo pipefail
unset CDPATH

DEFAULT_PYTHON=3.14 # the newest version for which every dependency has a build
# PyPI's last Linux build. Its wheels have wrong tags, so only the hash selects Python 3.11's.
PYPI_K2='k2==1.23.4 --hash=sha256:5b5f709b12b9cd092b583984d0b7d940c9f898101259c998d68d1f4adefa48d4'
# Marks an environment as managed by this script. It is created empty before anything else, and
# each finished installation appends a line "KEY EXTRA" for each extra.
MARKER=avsr-setup.txt

root=$(cd "$(dirname "$0")/.." && pwd)
extras=$(tr , ' ' <<<"${AVSR_EXTRAS:-}")
case ${AVSR_K2:-auto} in
  auto) k2=auto ;;
  [Ff]alse | FALSE | no | 0) k2=false ;;
  *) k2=true ;;
esac
exec 3>&1 >&2 # only the result goes to standard output

log() { echo "setup: $*"; }
die() { log "$*" && exit 1; }
print_result() { echo "$1" >&3 && exit 0; }

# has_module PYTHON MODULE
has_module() {
  "$1" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]).origin)' "$2" 2>/dev/null
}

is_usable() { has_module "$1" avsr && { [[ $k2 != true ]] || has_module "$1" k2; }; }
needs_mediapipe() { [[ " $extras " == *" mediapipe "* ]]; }

# get_origin KEY: a value that `avsr init` recorded, or nothing in a checkout.
get_origin() {
  [[ ! -e $root/utils/origin.json ]] ||
    python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1" <"$root/utils/origin.json"
}

is_managed() {
  [[ -e $env_dir/$MARKER || -e $env_dir/avsr-set-up.json || -z $(ls -A "$env_dir" 2>/dev/null) ]]
}

is_created() {
  [[ -x $env_dir/bin/python && (-s $env_dir/$MARKER || -s $env_dir/avsr-set-up.json) ]]
}

is_up_to_date() {
  local extra
  for extra in base $extras; do grep -qsxF "$key $extra" "$env_dir/$MARKER" || return 1; done
  is_created
}

# Install uv in $tmp_dir, and pass pip's configuration to it, because uv reads none of it.
install_uv() {
  local python pip_config name value certificate=
  for python in "python$DEFAULT_PYTHON" "$active_python" ""; do
    [[ -n $python ]] || die "python3 -m venv failed; install Python $DEFAULT_PYTHON with its venv module."
    if "$python" -m venv --clear "$tmp_dir/uv" >/dev/null 2>&1; then break; fi
  done
  "$tmp_dir/uv/bin/python" -m pip install --quiet --disable-pip-version-check uv
  pip_config=$("$tmp_dir/uv/bin/python" -m pip config list)
  # In pip's order of precedence. A variable of uv that is already set takes precedence over all.
  while IFS="='" read -r name _ value; do
    value=${value%\'} && value=$(xargs <<<"${value//\\n/ }")
    case ${name##*.} in
      index-url) export UV_INDEX_URL=${UV_INDEX_URL:-$value} ;;
      extra-index-url) export UV_EXTRA_INDEX_URL=${UV_EXTRA_INDEX_URL:-$value} ;;
      find-links) export UV_FIND_LINKS=${UV_FIND_LINKS:-${value// /,}} ;;
      no-index) [[ $value =~ ^(0|[Ff]alse|no|off)$ ]] || index_option=--no-index ;;
      constraint) export UV_CONSTRAINT=${UV_CONSTRAINT:-$value} ;;
      trusted-host) export UV_INSECURE_HOST=${UV_INSECURE_HOST:-$value} ;;
      cert) export SSL_CERT_FILE=${certificate:=$value} ;;
      client-cert) export SSL_CLIENT_CERT=${SSL_CLIENT_CERT:-$value} ;;
      proxy) export ALL_PROXY=${ALL_PROXY:-$value} ;;
      timeout | default-timeout) export UV_HTTP_TIMEOUT=${UV_HTTP_TIMEOUT:-${value%.*}} ;;
    esac
  done < <(for name in :env: install global; do grep "^$name\." <<<"$pip_config" || true; done)
  # Like pip, trust the system's certificates and take the newest version on any index.
  export UV_SYSTEM_CERTS=${UV_SYSTEM_CERTS:-1} UV_INDEX_STRATEGY=${UV_INDEX_STRATEGY:-unsafe-best-match}
}

run_uv() { "$tmp_dir/uv/bin/uv" "$@" ${index_option:+"$index_option"}; }
create_venv() { run_uv venv --quiet --seed --allow-existing --python "$1" "$env_dir"; }
install_packages() { run_uv pip install --python "$env_dir/bin/python" "$@"; }

create_environment() {
  log "Creating an environment in $env_dir. This takes a few minutes, once."
  : >"$env_dir/$MARKER"
  rm -rf "${env_dir:?}"/{bin,lib,lib64,avsr-set-up.json} # of an interrupted installation
  if [[ $k2 != false ]] && has_module "$active_python" k2; then
    log "Using the k2 and torch of $active_python, whose environment is not modified."
    create_venv "$active_python"
    "$active_python" -c 'import sys; print(*(p for p in sys.path if p.endswith("-packages")), sep="\n")' \
      >"$(echo "$env_dir"/lib/python*/site-packages)/active-environment.pth"
  elif [[ $k2 == true ]]; then
    [[ $(uname -sm) == "Linux x86_64" ]] ||
      die "PyPI has k2 only for x86_64 Linux; activate an environment that has k2 (see docs/install.md)."
    create_venv 3.11
    install_packages --no-deps --requirements - <<<"$PYPI_K2"
    install_packages torch==1.13.1 'numpy<2' graphviz
    "$env_dir/bin/python" -c 'import k2' ||
      die "k2 does not load; it needs the system's libpython3.11.so.1.0 (Debian: libpython3.11)."
  elif needs_mediapipe; then
    create_venv '>=3.11,<3.13'
  else
    create_venv "$DEFAULT_PYTHON" || create_venv ">=3.11,<$DEFAULT_PYTHON"
  fi
}

install_avsr() {
  local extra requirements names
  names=$(xargs <<<"$extras" | tr ' ' ,)
  requirements=("avsr[$names] @ $source_url")
  [[ -n $source_url ]] || requirements=(--editable "${root}[$names]")
  if has_module "$env_dir/bin/python" k2; then
    # k2 is compiled against one build of torch, and an old torch against NumPy 1.
    echo torch >"$tmp_dir/excludes.txt"
    requirements+=(--excludes "$tmp_dir/excludes.txt")
    if "$env_dir/bin/python" -c 'import numpy; assert numpy.__version__ < "2"' 2>/dev/null; then
      requirements+=('numpy<2')
    fi
  fi
  log "Installing avsr and its dependencies in $env_dir."
  install_packages --compile-bytecode --reinstall-package avsr "${requirements[@]}"
  # uv does not compile an editable package, and PYTHONDONTWRITEBYTECODE may be set.
  [[ -n $source_url ]] || "$env_dir/bin/python" -m compileall -qq "$root/avsr" || true
  for extra in base $extras; do echo "$key $extra"; done >>"$env_dir/$MARKER"
}

# Select the environment, in the order that docs/install.md lists.
env_dir=${AVSR_ENV:-$root/.venv}
case $env_dir in
  /*) ;;
  \~/*) env_dir=$HOME${env_dir:1} ;;
  *) env_dir=$PWD/$env_dir ;;
esac
env_dir=${env_dir%/}
active_python=$(python3 -c 'import sys; print(sys.executable)' 2>/dev/null) || active_python=python3
cd / # in the checkout, `import avsr` always succeeds and .python-version hides pyenv's other versions
if [[ -z ${AVSR_ENV:-} ]]; then
  case $active_python in
    "$root"/.venv/bin/* | "$root"/.venv-k2/bin/* | "$root"/.venv-mediapipe/bin/*) env_dir=${active_python%/bin/*} ;;
    *) for python in "$active_python" "$(get_origin python)"; do ! is_usable "$python" || print_result "$python"; done ;;
  esac
fi

# k2 and MediaPipe need an older Python, so they get a second environment beside the default one.
if [[ -z ${AVSR_ENV:-} ]] || is_created; then
  if [[ $k2 == true ]]; then
    has_module "$env_dir/bin/python" k2 || env_dir=$env_dir-k2
  elif needs_mediapipe; then
    [[ $("$env_dir/bin/python" -V 2>/dev/null) == *" 3.1"[12].* ]] || env_dir=$env_dir-mediapipe
  fi
fi

if ! is_managed || [[ ${1:-} == --no-install ]]; then
  ! is_usable "$env_dir/bin/python" || print_result "$env_dir/bin/python"
  if has_module "$env_dir/bin/python" avsr; then missing=k2; else missing=avsr; fi
  die "$env_dir has no $missing, and is not modified; install $missing there, or set AVSR_ENV to a new directory."
fi

# Moving either directory invalidates the absolute paths in the environment.
key=$({ echo "$root $env_dir" && cat "$root/pyproject.toml" "$root/utils/origin.json" 2>/dev/null || true; } | cksum)
! is_up_to_date || print_result "$env_dir/bin/python"

source_url=$(get_origin url)
[[ -n $source_url || -e $root/pyproject.toml ]] || die "avsr is not installed; activate an environment that has it."
{ mkdir -p "$env_dir" && touch "$env_dir/$MARKER"; } || die "cannot write to $env_dir; set AVSR_ENV to a writable directory."
exec 9>>"$env_dir/$MARKER"
"$active_python" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)' # another recipe may be installing too
if ! is_up_to_date; then
  tmp_dir=$(mktemp -d) index_option=
  trap 'status=$?; rm -rf "$tmp_dir"; ((status == 0)) || log "The installation did not finish; the next run repeats it."' EXIT
  install_uv
  is_created || create_environment
  install_avsr
fi
print_result "$env_dir/bin/python"

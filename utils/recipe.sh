# shellcheck shell=bash
# shellcheck disable=SC2034  # the script that sources this file uses the variables
# Sourced by every run.sh, after it has set the defaults of its own options:
#
#   #!/usr/bin/env bash
#   # This comment is what --help prints.
#   demo=false
#   . "$(dirname "$0")/../../utils/recipe.sh"
#
#   if stage 1 "Prepare the corpus"; then avsr ...; fi
#
# It parses the command line, sets up the environment and locks $exp. From then on `avsr` and
# `python` run with their arguments unchanged and are logged in $exp/log; with --dry-run they are
# only printed. A script in local/ sources it too, after setting HAS_STAGES=false.
#
# It defines `stage`, `get_config_path`, `die`, $root (the parent of local/ and utils/), a variable
# for each option, and the arrays of options at the end of this file.

set -euo pipefail
unset CDPATH

# shellcheck source=utils/options.sh
. "$(dirname "${BASH_SOURCE[0]}")/options.sh"
_option_names=$(list_declared_variables "$0")

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
_script_dir=$(cd "$(dirname "$0")" && pwd)
_help='' _run_log='' _current_stage='' _is_command_running=false
: "${HAS_STAGES:=true}"

# _add_option NAME DEFAULT METAVAR HELP: a common option. The script may have set another default.
_add_option() {
  [[ " $_option_names " == *" $1 "* ]] || printf -v "$1" %s "$2"
  _option_names+=" $1"
  printf -v _help '%s  %-26s%s\n' "$_help" "--${1//_/-} $3" "$4"
}

declare corpus exp conf stage stop_stage nj cmd noise_dir engine dry_run
if $HAS_STAGES; then
  _add_option corpus "" PATH "the corpus"
  _add_option exp "" DIR "the output directory (default: exp/ beside run.sh)"
  _add_option conf "$_script_dir/conf" DIR "the config files (default: conf/ beside run.sh)"
  _add_option stage 0 N "start at stage N"
  _add_option stop_stage 1000 N "stop after stage N"
else
  _add_option exp "" DIR "the recipe's output directory (required)"
  _add_option conf "" DIR "the recipe's config files (required)"
fi
_add_option nj "$(OMP_NUM_THREADS='' nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)" N \
  "parallel jobs (default: one for each core)"
_add_option cmd local "local|slurm" "where jobs run (default: local), as in 'slurm --mem=4G'"
_add_option noise_dir "" DIR "noise recordings, used in addition to white noise and babble"
_add_option engine auto "auto|k2|numba" "the decoding engine (default: auto); k2 is installed if missing"
_add_option dry_run false "" "print the commands; run, write and install nothing"

_check_options() {
  [[ $cmd == "slurm "* ]] || check_choice cmd local slurm
  check_choice engine auto k2 numba
  [[ " $_option_names " != *" device "* ]] || check_choice device cpu cuda
  ((nj > 0)) || die "--nj must be at least 1, got $nj."
  if $HAS_STAGES; then
    ((stage <= stop_stage)) || die "--stage $stage is greater than --stop-stage $stop_stage."
    if [[ -z $corpus && ${demo:-} != true ]] && ((stage <= 1)); then
      $dry_run || die "--corpus PATH is required (see --help)."
      corpus=/path/to/corpus
    fi
  else
    [[ -n $exp && -n $conf ]] || die "--exp DIR and --conf DIR are required (see --help)."
  fi
  if $dry_run; then return; fi
  [[ -z ${corpus:-} || -e $corpus ]] || die "--corpus $corpus does not exist."
  [[ -z $noise_dir || -d $noise_dir ]] || die "--noise-dir $noise_dir is not a directory."
}

# stage N TITLE: succeed if stage N is selected, and then log its title and duration.
stage() {
  _finish_stage
  (($1 >= stage && $1 <= stop_stage)) || return 1
  if $dry_run; then
    printf '\n# Stage %s: %s\n' "$1" "$2"
  else
    _current_stage=$1 _stage_start=$SECONDS
    log $'\n'"== Stage $1: $2"
  fi
}

_finish_stage() {
  [[ -z $_current_stage ]] ||
    log "== Stage $_current_stage ran for $((SECONDS - _stage_start)) s ($SECONDS s in total)"
  _current_stage=
}

# get_config_path NAME: $conf/NAME.yaml, or utils/conf/NAME.yaml if only that exists.
get_config_path() {
  local path=$conf/$1.yaml shared_path=$root/utils/conf/$1.yaml
  if [[ -e $path || ! -e $shared_path ]]; then echo "$path"; else echo "$shared_path"; fi
}

# add_systems SCRIPT [OPTION...]: append the systems that SCRIPT trains to the array $systems.
add_systems() {
  local names name
  names=$("$@" "${recipe_opts[@]}" --list-systems)
  for name in $names; do [[ " ${systems[*]} " == *" $name "* ]] || systems+=("$name"); done
}

# list_extra_splits: the corpus's splits other than train, dev and test.
list_extra_splits() {
  local path paths=("$exp"/cuts/*.jsonl.gz)
  if $dry_run && [[ ! -e ${paths[0]} ]]; then paths=("$corpus"/splits/*.txt); fi
  for path in "${paths[@]}"; do
    [[ -e $path ]] || continue
    path=${path##*/} && path=${path%.txt} && path=${path%.jsonl.gz}
    case $path in train | dev | test) ;; *) echo "$path" ;; esac
  done
}

_quote_command() {
  printf %q "$1"
  (($# == 1)) || printf ' %q' "${@:2}"
}

# run_command NAME OUTPUT COMMAND...: run COMMAND with a log named after NAME and the path OUTPUT.
run_command() {
  local name=$1 output=$2 command_line status=0 executable=("$3")
  shift 2
  command_line=$(_quote_command "$@")
  if $dry_run; then
    printf '%s\n' "$command_line"
    return
  fi
  if [[ $output == "$exp"/?* ]]; then
    output=${output#"$exp"/} && output=${output#models/} && output=${output#decode/}
    output=${output%.jsonl} && name+=.${output//\//.}
  fi
  case $1 in
    python) executable=("$AVSR_RUN_PYTHON") ;;
    avsr) executable=("${AVSR_RUN_PYTHON%/*}/avsr") ;;
  esac
  [[ $1 != avsr || -x ${executable[0]} ]] || executable=("$AVSR_RUN_PYTHON" -m avsr)
  printf -- '-- %s\n' "$exp/log/$name.log" >&2
  _is_command_running=true
  "$AVSR_RUN_PYTHON" -I -S "$root/utils/run_with_log.py" "$exp/log/$name.log" "$_run_log" \
    "$command_line" "${executable[@]}" "${@:2}" || status=$?
  _is_command_running=false
  return "$status"
}

avsr() {
  local output=${2:-}
  [[ $1 != extract ]] || output=${3:-}
  run_command "$1" "$output" avsr "$@"
}

python() {
  local name=python
  [[ ${1:-} != *.py ]] || name=$(basename "$1" .py)
  run_command "$name" "${3:-}" python "$@"
}

# remove_files PATH...: remove those that `avsr decode` wrote. An unmatched glob logs no command.
remove_files() {
  local path paths=()
  for path; do [[ ! -e $path ]] || paths+=("$path"); done
  ((${#paths[@]} == 0)) || run_command rm "" python -P -m avsr.cli.recipe_support remove "${paths[@]}"
}

# query_avsr ARGUMENT...: run a read-only command during --dry-run. Fails if avsr is not installed.
query_avsr() {
  local interpreter
  interpreter=$(bash "$root/utils/setup_env.sh" --no-install 2>/dev/null) &&
    "$interpreter" -B -m avsr "$@" 2>/dev/null
}

# activate_environment [EXTRA]: as path.sh does, with the dependencies that the options require.
activate_environment() {
  local extras=${1:-} variables=()
  [[ $cmd == local ]] || extras=slurm${extras:+,$extras}
  [[ -z $extras ]] || variables+=("AVSR_EXTRAS=$extras${AVSR_EXTRAS:+,$AVSR_EXTRAS}")
  [[ $engine != k2 ]] || variables+=(AVSR_K2=true)
  if $dry_run; then
    echo "${variables[*]:+${variables[*]} }. $(_quote_command "$root/path.sh")"
  else
    AVSR_RUN_PYTHON=$(env ${variables[@]+"${variables[@]}"} bash "$root/utils/setup_env.sh")
    export AVSR_RUN_PYTHON PATH=${AVSR_RUN_PYTHON%/*}:$PATH
  fi
}

_start_run() {
  # Processes do the parallel work, so more than one thread in each would oversubscribe the cores.
  local variables=({OMP,OPENBLAS,MKL}_NUM_THREADS=1 VECLIB_MAXIMUM_THREADS=1)
  [[ $cmd == local ]] || variables+=("AVSR_JOBS=${AVSR_JOBS:-$exp}") # the task queue of Slurm jobs
  activate_environment
  export "${variables[@]}" AVSR_RUN_EXP=$exp
  if $dry_run; then
    _quote_command export "${variables[@]}" && echo
    return
  fi
  "$AVSR_RUN_PYTHON" -P -m avsr.cli.recipe_support check -- "$0" "$root/utils/conf" "$conf" "$exp" \
    "${corpus:-}" "${stage:-0}" "${stop_stage:-0}" "$@"
  { mkdir -p "$exp/log" && : >>"$exp/log/run.log"; } 2>/dev/null ||
    die "cannot write $exp/log/run.log; choose another --exp."
  # Child processes inherit descriptor 9, so the lock is released when the last of them exits.
  exec 9>>"$exp/log/run.log"
  "$AVSR_RUN_PYTHON" -I -S -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX | fcntl.LOCK_NB)' 2>/dev/null ||
    die "another run is using $exp; wait for it, or choose another --exp."
  _run_log=$exp/log/run.log
  log "== $(date '+%F %T') $(_quote_command "$0" "$@")"
}

_finish_run() {
  local status=$?
  # After a signal $? is 0, and a command may still be running.
  if pkill -P $$ 2>/dev/null || $_is_command_running; then status=1; fi
  if ((status == 0)); then
    _finish_stage
  elif [[ -n $_current_stage ]]; then
    log "== Stage $_current_stage did not finish; resume with --stage $_current_stage"
  fi
}

for _argument; do
  if [[ $_argument == --help || $_argument == -h ]]; then
    printf '%s\n\nCommon options:\n%s' "$(print_header_comment "$0")" "$_help"
    exit 0
  fi
done
parse_options "$_option_names" "$@"
if $HAS_STAGES && [[ -z $exp ]]; then
  if [[ ${demo:-} == true ]]; then exp=$_script_dir/exp-demo; else exp=$_script_dir/exp; fi
fi
if $HAS_STAGES; then make_absolute corpus; fi
make_absolute exp conf noise_dir
_check_options

if ! $HAS_STAGES && [[ ${AVSR_RUN_EXP:-} == "$exp" ]]; then
  $dry_run || _run_log=$exp/log/run.log # the calling run.sh has set up the environment and holds the lock
else
  _start_run "$@"
fi
trap _finish_run EXIT

job_opts=(--nj "$nj" --cmd "$cmd")
noise_opts=(--sweep "$conf/sweep.yaml" ${noise_dir:+--noise-dir "$noise_dir"})
# For `avsr combine`, `tune` and `decode`.
common_opts=("${job_opts[@]}" "${noise_opts[@]}" --engine "$engine")
# For `avsr train`. Only networks use --dev and --device, but any config may specify a network.
train_opts=(--dev "$exp/cuts/dev.jsonl.gz" --device "${device:-cpu}" "${common_opts[@]}")
# For the scripts in local/.
recipe_opts=(--exp "$exp" --conf "$conf" --noise-dir "$noise_dir" --engine "$engine" --dry-run "$dry_run" "${job_opts[@]}")

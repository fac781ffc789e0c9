# shellcheck shell=bash
# Kaldi-style options: `--some-name value` or `--some-name=value` sets the variable some_name.
# A variable's default value determines its type: boolean, integer, decimal or string.
# Compatible with bash 3.2, the version on macOS.

die() {
  log "${0##*/}: $*"
  exit 1
}

# log MESSAGE: write to standard error, and append to $_run_log if that is set.
log() {
  printf '%s\n' "$1" >&2
  # A full disk must not end the script here, before the command that reports it.
  [[ -z ${_run_log:-} ]] || printf '%s\n' "$1" 2>/dev/null >>"$_run_log" || true
}

# list_declared_variables SCRIPT: the lower-case variables that SCRIPT has assigned so far.
list_declared_variables() {
  local _name
  for _name in $(compgen -v | LC_ALL=C grep '^[a-z][a-z0-9_]*$'); do
    if grep -Eq "^([^#]*[ ;])?$_name=" "$1"; then printf '%s ' "$_name"; fi
  done
}

# print_header_comment SCRIPT
print_header_comment() {
  sed -n -e '/^#!/d' -e '/^# *shellcheck/d' -e '/^#/!q' -e 's/^# \{0,1\}//p' "$1"
}

# parse_options "NAME..." ARGUMENT...
parse_options() {
  local _names=$1 _flag _name _value
  shift
  while (($#)); do
    _flag=${1%%=*}
    _name=${_flag#--}
    _name=${_name//-/_}
    [[ $_flag == --?* ]] || die "'$1' is not an option; write --name value (see --help)."
    [[ $_name != *" "* && " $_names " == *" $_name "* ]] || die "unknown option $_flag; see --help."
    if [[ $1 == *=* ]]; then
      _value=${1#*=}
    elif (($# > 1)) && [[ $2 != --* ]]; then
      _value=$2
      shift
    elif [[ ${!_name} =~ ^(true|false)$ ]]; then
      _value=true
    else
      die "$_flag needs a value."
    fi
    shift
    _check_type "$_flag" "${!_name}" "$_value"
    printf -v "$_name" %s "$_value"
  done
}

# _check_type FLAG DEFAULT VALUE
_check_type() {
  local boolean='^(true|false)$' integer='^-?(0|[1-9][0-9]{0,8})$' decimal='^-?[0-9]*\.?[0-9]+$'
  if [[ $2 =~ $boolean ]]; then
    [[ $3 =~ $boolean ]] || die "$1 must be true or false, got '$3'."
  elif [[ $2 =~ $integer ]]; then
    [[ $3 =~ $integer ]] || die "$1 must be an integer, got '$3'."
  elif [[ $2 =~ $decimal ]]; then
    [[ $3 =~ $decimal ]] || die "$1 must be a number, got '$3'."
  fi
}

# check_choice NAME CHOICE...: exit unless the variable NAME has one of these values.
check_choice() {
  local _name=$1 _choice
  shift
  for _choice; do [[ ${!_name} != "$_choice" ]] || return 0; done
  die "--${_name//_/-} must be one of: $*; got '${!_name}'."
}

# make_absolute NAME...: resolve each variable's path, unless empty, against the working directory.
make_absolute() {
  local _name
  for _name; do
    case ${!_name} in
      "" | /*) ;;
      \~ | \~/*) printf -v "$_name" %s "$HOME${!_name:1}" ;;
      *) printf -v "$_name" %s "$PWD/${!_name}" ;;
    esac
  done
}

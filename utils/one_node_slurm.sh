#!/usr/bin/env bash
# Run a private Slurm on this machine's loopback interface, to try and to test --cmd slurm.
#
#   utils/one_node_slurm.sh start DIR [NODE_COUNT]
#   export SLURM_CONF=DIR/slurm.conf
#   utils/one_node_slurm.sh stop DIR
#
# NODE_COUNT (1 to 9, default 1) slurmd daemons simulate the nodes node1, node2, ..., of 8 CPUs each.
# It requires Debian's slurm-wlm and munge. The configuration, key and state are in the new
# directory DIR and the ports are unused ones, so any other Slurm installation is unaffected.
set -euo pipefail
PATH=$PATH:/usr/sbin

# shellcheck source=utils/options.sh
. "$(dirname "$0")/options.sh"

# find_free_ports COUNT
find_free_ports() {
  python3 -c 'import socket, sys
servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(int(sys.argv[1]))]
print(*(server.getsockname()[1] for server in servers))' "$1"
}

print_config() {
  local ports index
  read -ra ports < <(find_free_ports $((node_count + 1)))
  cat <<END
ClusterName=avsr
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=${ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$dir/munge.socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool/%n
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/%n.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/%n.log
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
END
  for ((index = 1; index <= node_count; index++)); do
    echo "NodeName=node$index NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=${ports[index]} CPUs=8 RealMemory=16000"
  done
  echo "PartitionName=main Nodes=ALL Default=YES"
}

# wait_until TIMEOUT COMMAND...: repeat COMMAND until it succeeds; fail after TIMEOUT seconds.
wait_until() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

are_nodes_idle() { [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; }
is_queue_empty() { [[ -z $(squeue --noheader 2>/dev/null) ]]; }

# is_running PID_FILE: also checks the command line, because process ids are reused.
is_running() {
  grep -qsF "$dir/" "/proc/$(cat "$1" 2>/dev/null || echo none)/cmdline"
}
has_exited() { ! is_running "$1"; }

start_cluster() {
  local program index
  for program in munged slurmctld slurmd sbatch; do
    command -v $program >/dev/null || die "$program was not found; install slurm-wlm and munge."
  done
  # Slurm listens on the address that the host name resolves to, and has no option for another.
  [[ $(getent ahostsv4 "$(hostname)") == 127.* ]] ||
    die "Slurm would listen beyond loopback; give $(hostname) a 127.* address in /etc/hosts."
  [[ $node_count == [1-9] ]] || die "NODE_COUNT must be from 1 to 9, got $node_count."
  [[ $dir =~ ^[A-Za-z0-9_./-]{1,90}$ ]] ||
    die "DIR must have at most 90 characters from A-Za-z0-9_./-, got $dir."
  [[ ! -e $dir || -z $(ls -A "$dir") ]] || die "$dir is not empty; choose a new directory."
  mkdir -p "$dir/state" "$dir/spool"
  chmod 700 "$dir"
  print_config >"$SLURM_CONF"
  trap stop_cluster EXIT
  mungekey --create --keyfile="$dir/munge.key"
  # Without --force, munged requires a directory that every user can access.
  munged --force --key-file="$dir/munge.key" --socket="$dir/munge.socket" \
    --pid-file="$dir/munged.pid" --log-file="$dir/munged.log" --seed-file="$dir/munged.seed" 2>/dev/null ||
    die "munged did not start; see $dir/munged.log."
  slurmctld -f "$SLURM_CONF"
  for ((index = 1; index <= node_count; index++)); do
    slurmd -f "$SLURM_CONF" -N "node$index"
  done
  wait_until 60 are_nodes_idle || die "the nodes did not start in 60 s; see the logs in $dir."
  trap - EXIT
  echo "export SLURM_CONF=$SLURM_CONF"
}

stop_cluster() {
  local pid_file pid
  if is_running "$dir/slurmctld.pid"; then
    scancel --partition=main || true
    wait_until 40 is_queue_empty || true
  fi
  for pid_file in "$dir"/{node?,slurmctld,munged}.pid; do
    if is_running "$pid_file"; then
      pid=$(<"$pid_file")
      # The daemon may exit between the check and the signal.
      { kill "$pid" && wait_until 20 has_exited "$pid_file"; } || kill -KILL "$pid" || true
    fi
  done
}

case $#:${1:-} in
  [23]:start | 2:stop) ;;
  *)
    print_header_comment "$0"
    [[ ${1:-} == --help ]]
    exit
    ;;
esac
dir=$(realpath -m "$2")
node_count=${3:-1}
export SLURM_CONF=$dir/slurm.conf
"$1_cluster"

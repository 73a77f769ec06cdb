#!/bin/bash
# Tries deploy/slurm/fabricbench.sbatch on real Slurm with four nodes. It needs root and build/bin.
set -euo pipefail
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"
STATE=$WORK/slurm
export SLURM_CONF=$STATE/slurm.conf FABRICBENCH=$SOURCE/build/bin/fabricbench

all_idle() { [[ $(sinfo --noheader --states=idle --responding --format=%D) == 4 ]]; }
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }
is_running() { [[ -n $(squeue --noheader --states=running) ]]; }
state_of() { sinfo --noheader --nodes "$1" --format='%T %E'; }
is_in_state() { [[ $(state_of "$1") == "$2"* ]]; }

start_slurm() {
  local host
  hostname head
  { echo '127.0.0.1 localhost' && echo '10.77.0.254 head' && for host in "${HOSTS[@]}"; do echo "10.77.0.${host#h} $host"; done; } >hosts
  mount --bind hosts /etc/hosts
  mount --bind /dev/null /etc/resolv.conf
  printf '%s\n' ClusterName=fabricbench SlurmctldHost=head SlurmUser=root "StateSaveLocation=$STATE" \
    "SlurmdSpoolDir=$STATE/%n" "SlurmdPidFile=$STATE/%n.pid" ProctrackType=proctrack/linuxproc MailProg=/bin/true \
    SlurmdParameters=config_overrides TopologyPlugin=topology/tree 'NodeName=h[1-4] CPUs=2' \
    'PartitionName=test Nodes=ALL Default=YES' >slurm.conf
  echo 'SwitchName=leaf1 Nodes=h[1-4]' >topology.conf
  chmod 755 /run && mkdir /run/munge
  mungekey --create --keyfile munge.key
  munged --force --key-file "$STATE/munge.key" --log-file "$STATE/munge.log" --seed-file "$STATE/munge.seed"
  slurmctld -D >slurmctld.log 2>&1 &
  for host in "${HOSTS[@]}"; do
    nsenter "--net=/run/netns/$host" unshare --uts sh -c "hostname $host && exec slurmd -D" >"$host.log" 2>&1 &
  done
  await all_idle
}

# try_batch EXIT_CODE PATTERN ARGUMENT...
try_batch() {
  local job
  job=$(sbatch --parsable --nodes=4 "$SOURCE/deploy/slurm/fabricbench.sbatch" "${@:3}" --backend cpu)
  await queue_is_empty
  expect "$2" cat "fabricbench-$job.out"
  expect "ExitCode=$1:0" scontrol show job "$job"
}

# A standing controller and agents, as the package's services run them.
try_standing() {
  local host client=(--controller head:7470 --insecure)
  "$FABRICBENCH" controller --listen 0.0.0.0:7470 --insecure --db results.db --quarantine slurm --quarantine-limit 25% 2>controller.log &
  for host in "${HOSTS[@]}"; do
    ip netns exec "$host" "$FABRICBENCH" agent "${client[@]}" --name "$host" --backend cpu 2>"$host-agent.log" &
  done
  await sh -c "test \$(grep -c 'has connected' controller.log) = 4"
  expect 'nic h3/eth0' "$FABRICBENCH" run fabric "${client[@]}"
  await is_in_state h3 drained
  set_link h3 400mbit
  expect 'Resolved' "$FABRICBENCH" run fabric "${client[@]}"
  await is_in_state h3 idle

  step "the nightly suite leaves a job's node alone"
  sbatch --nodelist=h1 --wrap 'sleep 60'
  await is_running
  expect 'the node is busy: Slurm job' "$FABRICBENCH" run nightly --nodes h1 "${client[@]}"
}

if [[ ${1:-} != inside ]]; then
  "$SOURCE/deploy/setup.sh" install munge slurmctld slurmd slurm-client
  rm -rf "$STATE" && mkdir -p "$STATE"
  in_private_cluster "$SOURCE/tests/deploy/slurm.sh" inside
  exit
fi

cd "$STATE"
step "Slurm" && start_slurm
step "a healthy allocation"
try_batch 0 'PASS  run 1: fabric on 4 nodes' fabric

step "a slowed node, in a dry run and then for real"
set_link h3 100mbit
try_batch 1 'h3 would be quarantined' fabric --quarantine slurm --quarantine-limit 25% --quarantine-dry-run
await all_idle
try_batch 1 '\[degraded\] nic h3/eth0' fabric --quarantine slurm --quarantine-limit 25%
expect 'drained fabricbench: run 1: nic h3/eth0' state_of h3

step "a standing controller drains it, and resumes it after a good retest"
scontrol update NodeName=h3 State=RESUME
await all_idle
try_standing
step "all passed"

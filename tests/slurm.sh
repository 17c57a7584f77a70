#!/usr/bin/env bash
# Usage: tests/slurm.sh FOLDER COMMAND...
# Runs the command beside a one-node Slurm, from Debian's packages unpacked in FOLDER.
# Both live in namespaces of their own: the only network is a private loopback, names are looked up
# in a file alone, and every process ends with the command. Needs root, or user namespaces.
set -euo pipefail

if [ $$ != 1 ]; then
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    as_root=$([ "$(id -u)" = 0 ] || echo --map-root-user)
    STATE=$state unshare $as_root --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
    exit
fi

unpacked=$(realpath "$1")
shift
plugins=$(echo "$unpacked"/usr/lib/*/slurm-wlm)
export PATH="$unpacked/usr/bin:$unpacked/usr/sbin:$PATH:/usr/sbin"
export SLURM_CONF="$STATE/slurm.conf"
# slurmd hands no library path on to slurmstepd, so the loader gets a cache of its own.
ldconfig -X -i -C "$STATE/ld.so.cache" "$plugins" "$(dirname "$plugins")"
echo "hosts: files" | cat - <(grep -v ^hosts: /etc/nsswitch.conf) >"$STATE/nsswitch.conf"
printf '127.0.0.1 localhost\n::1 localhost\n' >"$STATE/hosts"
for file in ld.so.cache nsswitch.conf hosts; do
    mount --bind "$STATE/$file" "/etc/$file"
done
hostname localhost
ip link set lo up
# glibc finds no IPv4 address for a name while the machine has none but 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
PluginDir=$plugins
AuthInfo=socket=$STATE/munge.socket,cred_expire=5
StateSaveLocation=$STATE/controller
SlurmdSpoolDir=$STATE/node
SlurmctldPidFile=$STATE/slurmctld.pid
SlurmdPidFile=$STATE/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
JobRequeue=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=10
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8
PartitionName=usual Nodes=localhost PriorityTier=1 GraceTime=3600 Default=YES
PartitionName=urgent Nodes=localhost PriorityTier=2
CONF
echo CgroupPlugin=cgroup/v1 >"$STATE/cgroup.conf"
mkdir "$STATE/controller" "$STATE/node"

await() {
    for _ in $(seq 600); do
        eval "$1" 2>/dev/null && return
        sleep 0.1
    done
    echo "Slurm did not start." >&2
    tail "$STATE"/*.log >&2
    exit 1
}

mungekey --create --keyfile="$STATE/munge.key"
munged --foreground --force --key-file="$STATE/munge.key" --socket="$STATE/munge.socket" \
    --pid-file="$STATE/munge.pid" --seed-file="$STATE/munge.seed" 2>"$STATE/munge.log" &
await 'test -S "$STATE/munge.socket"'
slurmctld-wlm -D >"$STATE/slurmctld.log" 2>&1 &
slurmd-wlm -D -d "$unpacked/usr/sbin/slurmstepd-wlm" >"$STATE/slurmd.log" 2>&1 &
await 'test "$(sinfo --noheader --partition=usual --format=%T)" = idle'

"$@" || { status=$?; tail -n 30 "$STATE"/slurm*.log >&2; exit $status; }

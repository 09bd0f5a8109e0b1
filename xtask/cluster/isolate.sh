#!/bin/bash
# Runs test.sh in cgroups and namespaces of its own, and then removes them. Needs root.
# The kernel ends every process of the cluster with the first one.
set -euo pipefail
export INPUTS=${1:?usage: isolate.sh INPUTS LOGS} LOGS=${2:?usage: isolate.sh INPUTS LOGS}
SOURCES=$(realpath "$(dirname "$0")")
export SOURCES
rm -rf "$LOGS"
mkdir -p "$LOGS"

groups=()
remove_groups() {
    for _ in $(seq 30); do
        find "${groups[@]}" -depth -type d -exec rmdir {} + 2>/dev/null && return
        ls -d "${groups[@]}" 2>/dev/null | grep -q . || return 0
        sleep 1
    done
    echo "cannot remove the cgroups ${groups[*]}" >&2
}
trap remove_groups EXIT

while IFS=: read -r _ controllers path; do
    if [ -n "$controllers" ]; then
        # Below the present group, so that its limits still apply.
        parent=$(findmnt --noheadings --first-only --types cgroup --options "$controllers" --output TARGET)$path
    else
        # In version 2, only a group without processes passes controllers on.
        parent=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) || continue
    fi
    group=$parent/pinwatch-cluster-$$
    mkdir "$group"
    groups+=("$group")
    if [ "$controllers" = cpuset ]; then
        cat "$parent/cpuset.cpus" >"$group/cpuset.cpus"
        cat "$parent/cpuset.mems" >"$group/cpuset.mems"
    fi
done </proc/self/cgroup

(
    for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs"; done
    exec setpriv --pdeathsig KILL unshare --cgroup --ipc --mount --net --pid --uts --fork --kill-child --mount-proc \
        bash "$SOURCES/test.sh"
)

#!/bin/bash
# One Slurm job on one node. Start here.
#   sbatch one_node.sbatch DATA --labels LABELS --out RUN
# Submit it from a shell in which `ecb` runs. The arguments are those of `ecb fit`.
#SBATCH --job-name=ecb
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2000M
#SBATCH --time=02:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append

# One core and its memory are left to the driver. TLS keeps out the node's other users.
workers=$((SLURM_CPUS_PER_TASK > 1 ? SLURM_CPUS_PER_TASK - 1 : 1))
memory=${SLURM_MEM_PER_CPU:-$((${SLURM_MEM_PER_NODE:-0} / SLURM_CPUS_PER_TASK))}
((memory)) && memory=${memory}MiB || memory=auto
export TMPDIR=${SLURM_TMPDIR:-${TMPDIR:-/tmp}}
ecb fit --cluster <(echo "{type: local, n_workers: $workers, memory_limit: $memory, security: true}") "$@" &

# Pass on the signal that comes before the wall time. It interrupts the first wait, but not the second.
trap 'kill -TERM $! 2>/dev/null' TERM
wait $! || wait $!
status=$?

# 75 means stopped, and can be resumed. A job that somebody cancelled is no longer RUNNING, and stays stopped.
if ((status == 75 || status == 143)) && [[ $(squeue -h -j "$SLURM_JOB_ID" -o %T) == RUNNING ]]; then
    if ((${SLURM_RESTART_COUNT:-0} < ${ECB_MAX_REQUEUES:-5})); then
        scontrol requeue "$SLURM_JOB_ID"
    else
        echo "Not finished, and no requeue is left. Submit the same command again to resume." >&2
    fi
fi
exit "$status"

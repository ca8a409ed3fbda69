#!/bin/bash
# One Slurm job on many nodes, with a worker on each task but the first.
#   sbatch many_nodes.sbatch DATA --labels LABELS --out RUN [--cluster slurm-runner.yaml]
# Submit it from a shell in which `ecb` runs. The arguments are those of `ecb fit`.
#SBATCH --job-name=ecb
#SBATCH --ntasks=64
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2000M
#SBATCH --time=02:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append

ecb fit --cluster <(echo "type: slurm-runner") "$@" &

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

# Workers on the tasks of the Slurm job that `ecb fit` runs in.
#   sbatch many_nodes.sbatch DATA --labels LABELS --out RUN --cluster slurm-runner.yaml
# Run `ecb fit` once, not under srun: it starts a dask_jobqueue.slurm.SLURMRunner on each task itself.
# The first task's share is left to it, and each other task is a worker with its own cores and memory.
type: slurm-runner
# interface: ib0                    # a network that every node has; the default is that of the host name
# scheduler_options: {dashboard_address: 127.0.0.1:8787}
# worker_options: {local_directory: /local/scratch}

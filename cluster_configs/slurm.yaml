# Workers as Slurm jobs.
#   ecb fit DATA --labels LABELS --out RUN --cluster slurm.yaml
# The keys after `type` are those of dask_jobqueue.SLURMCluster. TLS is on, and lost jobs are replaced.
type: slurm
n_workers: 8                        # in all: 2 jobs of 4
cores: 4                            # for each job, which runs one worker a core
memory: 8GB                         # for each job
walltime: "02:00:00"
log_directory: worker-logs
# queue: compute                    # the partition
# account: my-project
# interface: ib0                    # a network that every node has; the default is that of the host name
# job_script_prologue: [module load python]

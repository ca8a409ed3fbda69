# Workers as LSF jobs.
#   ecb fit DATA --labels LABELS --out RUN --cluster lsf.yaml
# The keys after `type` are those of dask_jobqueue.LSFCluster. TLS is on, and lost jobs are replaced.
type: lsf
n_workers: 8                        # in all: 2 jobs of 4
cores: 4                            # for each job, which runs one worker a core
memory: 8GB                         # for each job
walltime: "02:00"                   # hours and minutes
log_directory: worker-logs
# queue: normal
# project: my-project
# lsf_units: mb                     # the unit of -M, if lsf.conf does not give it
# interface: ib0                    # a network that every node has; the default is that of the host name
# job_script_prologue: [module load python]

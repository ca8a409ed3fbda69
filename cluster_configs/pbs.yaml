# Workers as PBS jobs.
#   ecb fit DATA --labels LABELS --out RUN --cluster pbs.yaml
# The keys after `type` are those of dask_jobqueue.PBSCluster. TLS is on, and lost jobs are replaced.
type: pbs
n_workers: 8                        # in all: 2 jobs of 4
cores: 4                            # for each job, which runs one worker a core
memory: 8GB                         # for each job
walltime: "02:00:00"
log_directory: worker-logs
# queue: workq
# account: my-project
# resource_spec: nodes=1:ppn=4,mem=8gb  # for Torque; the default suits PBS Pro and OpenPBS
# interface: ib0                    # a network that every node has; the default is that of the host name
# job_script_prologue: [module load python]

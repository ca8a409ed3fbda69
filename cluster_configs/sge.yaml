# Workers as Grid Engine jobs.
#   ecb fit DATA --labels LABELS --out RUN --cluster sge.yaml
# The keys after `type` are those of dask_jobqueue.SGECluster. TLS is on, and lost jobs are replaced.
type: sge
n_workers: 8                        # in all: 2 jobs of 4
cores: 4                            # for each job, which runs one worker a core
memory: 8GB                         # for each job
walltime: "02:00:00"
resource_spec: h_vmem=2G            # for each core; Grid Engine is told only these two lines,
job_extra_directives: [-pe smp 4]   # so keep them in step with the above, under your site's names
log_directory: worker-logs
# queue: all.q
# project: my-project
# interface: ib0                    # a network that every node has; the default is that of the host name
# job_script_prologue: [module load python]

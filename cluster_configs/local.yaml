# Workers on this machine, on loopback only, with TLS.
#   ecb fit DATA --labels LABELS --out RUN --cluster local.yaml
# The keys after `type` are those of distributed.LocalCluster.
type: local
n_workers: 2                        # leave out for one a core
memory_limit: 2GB                   # for each worker; leave out to share the machine's
# local_directory: /scratch/me      # where workers spill; the default is $TMPDIR
# dashboard_address: 127.0.0.1:8787 # turns the dashboard on; it has no password

# A DaskCluster for the Kubernetes operator, joined with --scheduler.
# It needs the TLS secret `ecb-keys`, and an image with the driver's version of ecb-dask.
# docs/cli.md has the commands.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: ecb
spec:
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: &image my-registry/ecb-dask:latest
          args: [dask, scheduler, --protocol, tls, --dashboard-address, "127.0.0.1:8787",
                 --tls-ca-file, /keys/tls.crt, --tls-cert, /keys/tls.crt, --tls-key, /keys/tls.key]
          ports: [{name: tcp-comm, containerPort: 8786, protocol: TCP}]
          resources: {limits: {cpu: "1", memory: 4Gi}}
          volumeMounts: [{name: keys, mountPath: /keys, readOnly: true}]
      volumes:
        - &keys {name: keys, secret: {secretName: ecb-keys, defaultMode: 0400}}
    service:
      type: ClusterIP               # never a public address: a Dask port runs code
      selector: {dask.org/cluster-name: ecb, dask.org/component: scheduler}
      ports: [{name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}]
  worker:
    replicas: 8
    spec:
      containers:
        - name: worker
          image: *image
          args: [dask, worker, "tls://ecb-scheduler:8786", --name, $(DASK_WORKER_NAME),
                 --nthreads, "1", --memory-limit, 2GiB, --local-directory, /scratch,
                 --no-dashboard, --dashboard-address, "127.0.0.1:0",
                 --tls-ca-file, /keys/tls.crt, --tls-cert, /keys/tls.crt, --tls-key, /keys/tls.key]
          env:
            - {name: NUMBA_NUM_THREADS, value: "1"}  # Dask limits BLAS and OpenMP itself
            - {name: MALLOC_MMAP_THRESHOLD_, value: "16777216"}  # so that freed memory is used again
            - {name: MALLOC_TOP_PAD_, value: "33554432"}
          resources: {limits: {cpu: "1", memory: 2Gi}}
          volumeMounts: [{name: keys, mountPath: /keys, readOnly: true}, {name: scratch, mountPath: /scratch}]
      volumes:
        - *keys
        - {name: scratch, emptyDir: {}}

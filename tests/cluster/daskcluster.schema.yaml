# What the Dask operator's DaskCluster schema (dask-kubernetes 2026.3) demands of the fields that we use.
# Other fields are refused here, so that each new one is first looked up there. The API server also needs
# every key of a list that it treats as a map, which makes a port's `protocol` required.
$defs:
  - &text {type: string}
  - &whole {type: integer}
  - &texts {type: object, additionalProperties: *text}
  - &pod
    required: [containers]
    additionalProperties: false
    properties:
      containers:
        type: array
        items:
          required: [name]
          additionalProperties: false
          properties:
            name: *text
            image: *text
            args: {type: array, items: *text}
            env:
              type: array
              items: {required: [name], additionalProperties: false, properties: {name: *text, value: *text}}
            ports:
              type: array
              items:
                required: [containerPort, protocol]
                additionalProperties: false
                properties: {name: *text, containerPort: *whole, protocol: *text}
            resources: {additionalProperties: false, properties: {limits: *texts}}
            volumeMounts:
              type: array
              items:
                required: [name, mountPath]
                additionalProperties: false
                properties: {name: *text, mountPath: *text, readOnly: {type: boolean}}
      volumes:
        type: array
        items:
          required: [name]
          additionalProperties: false
          properties:
            name: *text
            emptyDir: {type: object}
            secret: {additionalProperties: false, properties: {secretName: *text, defaultMode: *whole}}

required: [spec]
properties:
  apiVersion: {const: kubernetes.dask.org/v1}
  kind: {const: DaskCluster}
  spec:
    required: [scheduler, worker]
    additionalProperties: false
    properties:
      worker: {required: [spec], additionalProperties: false, properties: {replicas: *whole, spec: *pod}}
      scheduler:
        required: [spec, service]
        additionalProperties: false
        properties:
          spec: *pod
          service:
            additionalProperties: false
            properties:
              type: *text
              selector: *texts
              ports:
                type: array
                items:
                  required: [port, protocol]
                  additionalProperties: false
                  properties: {name: *text, port: *whole, targetPort: *text, protocol: *text}

# A launcher and four workers that start together, in one rack. It needs the JobSet controller, and a bound claim named "data".
# The workers use the host's network, one to a node. All go where the claim's volume can be mounted.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: mpi
spec:
  failurePolicy:
    maxRestarts: 8 # an eviction makes all of it anew
  successPolicy:
    operator: All
    targetReplicatedJobs: [launcher]
  replicatedJobs:
    - name: launcher
      template:
        spec:
          completions: 1
          parallelism: 1
          backoffLimit: 0
          template:
            metadata:
              labels: {berth.io/group: mpi, berth.io/role: launcher}
              annotations: &gang
                berth.io/group-size: "5" # all roles together
                berth.io/topology: '{"mode": "required", "level": "example.com/rack"}'
            spec:
              schedulerName: berth
              schedulingGates: [{name: berth.io/gang}]
              restartPolicy: Never
              containers:
                - name: launcher
                  image: busybox
                  command: [sleep, "600"]
                  resources:
                    requests: {cpu: "1"}
    - name: worker
      template:
        spec:
          completions: 4
          parallelism: 4
          backoffLimit: 0
          template:
            metadata:
              labels: {berth.io/group: mpi, berth.io/role: worker}
              annotations: *gang
            spec:
              schedulerName: berth
              schedulingGates: [{name: berth.io/gang}]
              restartPolicy: Never
              hostNetwork: true
              affinity:
                podAntiAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution:
                    - topologyKey: kubernetes.io/hostname
                      labelSelector:
                        matchLabels: {berth.io/role: worker}
              containers:
                - name: worker
                  image: busybox
                  command: [sleep, "600"]
                  ports: [{containerPort: 2222}]
                  resources:
                    requests: {cpu: "2"}
                  volumeMounts: [{name: data, mountPath: /data}]
              volumes:
                - name: data
                  persistentVolumeClaim: {claimName: data}

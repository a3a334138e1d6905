# Two replicas of a model server, each a leader and two workers in one rack. It needs the LeaderWorkerSet controller.
# All pods have the same group label, and each replica is still a gang of its own.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
spec:
  replicas: 2
  startupPolicy: LeaderCreated # with LeaderReady, the leader would wait for workers that are never made
  leaderWorkerTemplate:
    size: 3
    leaderTemplate:
      metadata:
        labels: {berth.io/group: serve, berth.io/role: leader}
        annotations: &gang
          berth.io/group-size: "3" # the same as size
          berth.io/topology: '{"mode": "required", "level": "example.com/rack"}'
      spec:
        schedulerName: berth
        schedulingGates: [{name: berth.io/gang}]
        containers:
          - name: leader
            image: busybox
            command: [sleep, infinity]
            resources:
              requests: {cpu: "1"}
    workerTemplate:
      metadata:
        labels: {berth.io/group: serve, berth.io/role: worker}
        annotations: *gang
      spec:
        schedulerName: berth
        schedulingGates: [{name: berth.io/gang}]
        containers:
          - name: worker
            image: busybox
            command: [sleep, infinity]
            resources:
              requests: {cpu: "2"}

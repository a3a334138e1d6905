# Eight workers that start together or not at all: in one rack, with each four
# neighbouring indexes on one host.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  # An eviction of the group is no failure of the Job.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  # With a limit for the whole Job, each of the eight evicted pods would double the wait before any is made anew.
  backoffLimitPerIndex: 4
  maxFailedIndexes: 0
  template:
    metadata:
      labels:
        berth.io/group: train
      annotations:
        berth.io/group-size: "8"
        berth.io/topology: '{"mode": "required", "level": "example.com/rack", "slice_level": "kubernetes.io/hostname", "slice_size": 4}'
    spec:
      schedulerName: berth
      schedulingGates:
        - name: berth.io/gang
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers:
        - name: worker
          image: busybox
          command: [sleep, "600"]
          resources:
            requests: {cpu: "1"}

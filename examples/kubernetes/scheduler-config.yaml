apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
# By default only a sample of the nodes reaches the extender: 500 of 5,000.
percentageOfNodesToScore: 100
clientConnection:
  qps: 200
  burst: 400
leaderElection:
  resourceNamespace: berth
  resourceName: berth-scheduler
profiles:
  - schedulerName: berth
extenders:
  - urlPrefix: https://berth.berth.svc:7071
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    # A point of Berth's is then worth 2,000, and all of kube-scheduler's own
    # scorers together less, so they only break Berth's ties.
    weight: 200
    nodeCacheCapable: true
    ignorable: false # without Berth's answer, no pod is placed
    enableHTTPS: true
    tlsConfig:
      serverName: berth.berth.svc
      caFile: /secrets/ca.crt
      certFile: /secrets/tls.crt
      keyFile: /secrets/tls.key

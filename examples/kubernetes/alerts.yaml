# Prometheus rules. They expect every replica's /metrics to be scraped, in a job named "berth".
# Every replica reports the queues, so those rules take the maximum and not the sum.
groups:
  - name: berth
    rules:
      - alert: BerthHasNoLeader
        expr: (sum(berth_kubernetes_leading{job="berth"}) or vector(0)) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica places gangs. Running gangs are not affected.
      - alert: BerthCannotReachTheAPIServer
        expr: berth_kubernetes_connected{job="berth"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: This replica's copy of the cluster is out of date, and it is not ready.
      - alert: BerthExtenderFails
        expr: sum(rate(berth_http_responses_total{job="berth", route=~"extender .*", code!="200"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: kube-scheduler gets errors, so pods stay pending. Berth's log has the cause.
      - alert: BerthPluginFails
        expr: berth_plugin_failing{job="berth"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The plugin {{ $labels.plugin }} of the profile {{ $labels.profile }} fails.
      - alert: BerthRefusedAReload
        expr: increase(berth_reloads_total{job="berth", result!="ok"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An edit of berth.toml is not in effect, and a restart may fail on it. Berth's log has the cause.
      - alert: BerthEvictsStuckGangs
        expr: sum(increase(berth_kubernetes_groups_total{job="berth", outcome="evicted"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: Gangs are placed and don't start, or lose their nodes. See the Events with the reason GroupEvicted.
      - alert: BerthRefusesGangs
        expr: max(berth_kubernetes_groups_refused{job="berth"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Some gangs cannot be placed as they are. See the Events with the reasons GroupRefused and BadAnnotation.
      - alert: BerthQueueWaitsBelowItsQuota
        expr: |
          max by (queue, resource) (berth_queue_used{job="berth"}) < 0.5 * max by (queue, resource) (berth_queue_quota{job="berth"})
          and on (queue) max by (queue) (berth_queue_waiting{job="berth"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Gangs wait in the queue {{ $labels.queue }}, although it uses less than half of its quota of {{ $labels.resource }}.

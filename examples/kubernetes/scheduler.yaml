apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-scheduler
spec:
  replicas: 2
  selector:
    matchLabels: {app: berth-scheduler}
  template:
    metadata:
      labels: {app: berth-scheduler}
    spec:
      serviceAccountName: berth-scheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kube-scheduler
          image: kube-scheduler
          # Without a port of its own it needs no rights in kube-system.
          command: [kube-scheduler, --config=/config/scheduler-config.yaml, --secure-port=0]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - {name: config, configMap: {name: berth-scheduler-config}}
        - {name: secrets, secret: {secretName: berth-scheduler}}

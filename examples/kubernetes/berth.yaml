apiVersion: v1
kind: Namespace
metadata:
  name: berth
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
spec:
  replicas: 2
  selector:
    matchLabels: {app: berth}
  template:
    metadata:
      labels: {app: berth}
    spec:
      serviceAccountName: berth
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: berth}
      containers:
        - name: berth
          image: berth
          args: [serve, -c, /config/berth.toml, --log-format, json]
          ports:
            - {name: api, containerPort: 7070}
            - {name: extender, containerPort: 7071}
            - {name: webhook, containerPort: 7072}
          startupProbe:
            httpGet: {path: /healthz, port: api}
            failureThreshold: 12
          livenessProbe:
            httpGet: {path: /healthz, port: api}
          readinessProbe:
            httpGet: {path: /readyz, port: api}
            periodSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: cache, mountPath: /cache}
      volumes:
        - {name: config, configMap: {name: berth}}
        - {name: secrets, secret: {secretName: berth}}
        - {name: cache, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: berth
spec:
  selector: {app: berth}
  ports:
    - {name: api, port: 7070}
    - {name: extender, port: 7071}
    - {name: webhook, port: 7072}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: berth}
---
# The extender asks for the scheduler's certificate; this keeps others from even connecting.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: berth
spec:
  podSelector:
    matchLabels: {app: berth}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: api}]
    - ports: [{port: webhook}] # the API server calls it, and no selector matches that
    - ports: [{port: extender}]
      from:
        - podSelector:
            matchLabels: {app: berth-scheduler}

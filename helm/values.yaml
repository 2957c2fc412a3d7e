# Required. docs/deploy.md shows how to build and push it.
image:
  repository: ""
  # A tag, a digest (sha256:…), or both.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A value above 1 requires both `database` and `weaviate`.
replicaCount: 1

# Set either `url`, which the chart stores in a Secret, or `urlSecret`, the {name, key} of an existing Secret.
database:
  # postgres://…, to use PostgreSQL instead of SQLite.
  url: ""
  urlSecret: {}
  # The {name, key} of a Secret with the certificate of the private CA that signed the server's certificate. Enables TLS.
  caSecret: {}
weaviate:
  # http(s)://…, to use Weaviate instead of the embedded index. With Weaviate's own chart: http://weaviate:80.
  url: ""
  urlSecret: {}
  # Defaults to the host of the Weaviate URL, with port 50051. With Weaviate's own chart: http://weaviate-grpc:50051.
  grpcUrl: ""
  apiKeySecret: {}
  # The number of nodes that store each tenant. 0 selects 3 if Weaviate has three or more nodes, and otherwise the server's default.
  replicationFactor: 0
  # How many of them must acknowledge a write: ONE, QUORUM or ALL.
  consistencyLevel: QUORUM
nats:
  # nats://… or tls://…, to consume events from JetStream.
  url: ""
  urlSecret: {}

# By default the chart creates a Secret with one admin token if it does not exist, and never modifies it.
auth:
  # The name of an existing Secret with `tokens.json` and, for `helm test`, `admin-token`.
  # Set it with Argo CD or `helm template`: they cannot look up the Secret, so each render would generate a new token.
  existingSecret: ""
  # Disables tokens, for use behind a mesh that authenticates callers. Every caller has the admin role in every workspace.
  trustNetwork: false

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for the name <service>.<namespace>.svc. Enables TLS on both ports.
  secretName: ""

# Settings from docs/settings.md, without the MEMORY_ prefix. Example: {TIME_ZONE: Asia/Tokyo}
settings: {}
# Settings whose values are read from Secrets. Example: {MODEL_GROUP_CHAT_API_KEY: {name: openai, key: api-key}}
secretSettings: {}

tracing:
  # The URL of an OTLP collector. Other OTEL_* variables go in `extraEnv`.
  endpoint: ""

# The volume for SQLite and the embedded index. It is kept on uninstall, and is not created if neither is in use.
persistence:
  size: 10Gi
  # Empty selects the cluster's default. The volume must support file locks, so do not use NFS.
  storageClass: ""
  existingClaim: ""

shutdown:
  # How long a terminating pod keeps serving while its removal from the endpoints propagates.
  delaySeconds: 5
  # How long in-flight requests get to finish after that delay.
  drainSeconds: 25

# No CPU limit: throttling the embedding model would slow every Recall.
resources:
  requests:
    cpu: 500m
    memory: 1Gi
  limits:
    memory: 2Gi

# Created only if `replicaCount` is above 1 or autoscaling is enabled.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Overrides `replicaCount`. Requires both `database` and `weaviate`.
autoscaling:
  enabled: false
  minReplicas: 2
  # Each replica opens up to 20 database connections.
  maxReplicas: 4
  cpuUtilization: 75

networkPolicy:
  enabled: false
  # Allowed ingress peers, which must include Prometheus. Defaults to all pods in this namespace.
  from:
    - podSelector: {}
  # Egress rules. If empty, all egress is allowed. Otherwise a rule for DNS is added.
  egress: []

# `serviceMonitor` and `prometheusRule` require the Prometheus Operator. `labels` must match your Prometheus's selectors.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
  # Names of alerts in monitoring/rules.yaml to omit.
  without: []

# A ConfigMap for Grafana's sidecar. One dashboard covers all releases.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

service:
  annotations: {}
serviceAccount:
  annotations: {}
podLabels: {}
podAnnotations: {}
# Annotations for the `helm test` pod.
testPodAnnotations: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

nodeSelector: {}
tolerations: []
affinity: {}
# If empty, replicas are spread across nodes where possible.
topologySpreadConstraints: []
priorityClassName: ""

# For variables that are not settings, and for files such as NATS credentials.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

nameOverride: ""
fullnameOverride: ""

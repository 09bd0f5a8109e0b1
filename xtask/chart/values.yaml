image:
  # Push the image to a registry of yours and name it here. The default is its name once it is
  # imported on a node.
  repository: localhost/pinwatch
  # The default is the chart's version.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Keys of pinwatch.toml, such as `exclude-namespace: [kube-system]` or `otlp-endpoint: http://collector:4317`.
config:
  metrics-sites: 5

# Variables such as OTEL_EXPORTER_OTLP_HEADERS, as in a container's `env`.
env: []

# Add SYS_ADMIN to count the calls of JNI functions, and SYS_RESOURCE on Linux 5.10, where eBPF maps
# are locked memory.
extraCapabilities: []

# The folder on each node that keeps the history.
historyPath: /var/lib/pinwatch-kubernetes

resources:
  requests:
    cpu: 20m
    memory: 96Mi
  limits:
    cpu: "1"
    memory: 1Gi

metrics:
  port: 10464

# gRPC on TCP. Without it the API is only on a socket in the pod, for `kubectl exec`.
grpc:
  enabled: false
  port: 10465
  # A Secret with the server's tls.crt and tls.key, and the ca.crt that signs clients' certificates.
  tlsSecret: ""

# For the Prometheus Operator. `labels` are what its selectors look for.
podMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
extraVolumes: []
extraVolumeMounts: []

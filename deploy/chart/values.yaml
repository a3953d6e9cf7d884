# "observe" serves addresses, plans and metrics, and runs gates and handovers.
# "enforce" also carries each node's shutdown out, as root on the host's network.
mode: observe

image:
  repository: winddown
  # Empty means the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

runtime:
  # containerd, k3s (which suits RKE2 too), k0s, microk8s or crio.
  preset: containerd
  # The CRI socket's path on the node, if it is none of those.
  socket: ""

agent:
  # Turn it off where the nodes have the package.
  enabled: true
  # The agent's config file, such as {settle: 5s}. Where the kubelet's own graceful node
  # shutdown is on, {kubeletShutdown: replace} takes over from it.
  settings: {}
  port: 9775
  # Lets an observer probe pods whose network policies admit only their node.
  hostNetwork: false
  # No limit: a shutdown must not be throttled, or killed for memory.
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  priorityClassName: system-node-critical
  tolerations:
    - operator: Exists
  nodeSelector:
    kubernetes.io/os: linux
  podAnnotations: {}
  maxUnavailable: 10%

# It gives nodes their turns, and has replacements ready before their pods stop.
controller:
  # true, false, or "auto", which is on with mode=enforce.
  enabled: auto
  replicas: 2
  # Flags, such as [--force-after=10m].
  args: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  priorityClassName: system-cluster-critical
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
    # Only the controller removes its own taint, so it must be able to run where every node has one.
    - {key: winddown.dev/turn, operator: Exists, effect: NoSchedule}
    - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
  nodeSelector:
    kubernetes.io/os: linux
  podAnnotations: {}

# Holds a pod's deletion back until it has handed over, and the eviction of a
# Deployment's only ready pod until its replacement is ready. It needs the controller.
guard:
  enabled: false

# A PodMonitor and alerts, for the Prometheus operator, and a Grafana dashboard.
monitoring:
  enabled: false
  labels: {}
  # The dashboard's ConfigMap. Grafana's sidecar finds it by its label.
  dashboard:
    # Empty means the release's.
    namespace: ""
    labels: {grafana_dashboard: "1"}

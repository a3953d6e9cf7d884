# For /etc/winddown/config.yaml. The ingress outlives the applications behind it,
# and waits for the load balancer's health checks of /v1/serving to fail.
listen: :9775
waves:
  - {name: applications, classes: [workloads], reserve: 30s}
  - {name: ingress, selector: app.kubernetes.io/name=ingress-nginx, settle: 15s, reserve: 45s}
  - {name: databases, classes: [volumes], reserve: 30s}
  - {name: daemonsets, classes: [daemonsets]}
  - {name: system, classes: [critical, host-network]}
  - {name: api-server, classes: [api-server], reserve: 5s}
  - {name: etcd, classes: [etcd], reserve: 5s}

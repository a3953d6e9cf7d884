# The pods of a small node, one for each of the first four waves and a mailer
# that ignores SIGTERM. "winddown demo" shuts this node down.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations:
        exit-after.winddown.dev/app: 1s
        exit-after.winddown.dev/proxy: 500ms
        exit-after.winddown.dev/logs: 500ms
    spec:
      initContainers:
        - {name: logs, image: "fluent-bit:4", restartPolicy: Always}
        - {name: proxy, image: "envoy:1.36", restartPolicy: Always}
      containers:
        - name: app
          image: shop-web:2.1
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /healthz, port: http}}
          lifecycle: {preStop: {sleep: {seconds: 1}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mailer, namespace: shop}
spec:
  selector: {matchLabels: {app: mailer}}
  template:
    metadata:
      labels: {app: mailer}
      annotations:
        exit-after.winddown.dev/mailer: never
    spec:
      terminationGracePeriodSeconds: 3
      containers:
        - {name: mailer, image: "shop-mailer:1.4"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata:
      labels: {app: db}
      annotations:
        prestop-takes.winddown.dev/postgres: 500ms
        exit-after.winddown.dev/postgres: 1s
        exit-after.winddown.dev/wal-shipper: 500ms
    spec:
      terminationGracePeriodSeconds: 60
      initContainers:
        - {name: wal-shipper, image: "wal-g:3", restartPolicy: Always}
      containers:
        - name: postgres
          image: postgres:18
          ports: [{name: sql, containerPort: 5432}]
          readinessProbe: {exec: {command: [pg_isready]}}
          lifecycle: {preStop: {exec: {command: [psql, -c, CHECKPOINT]}}}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: log-agent, namespace: logging}
spec:
  selector: {matchLabels: {app: log-agent}}
  template:
    metadata:
      labels: {app: log-agent}
      annotations:
        exit-after.winddown.dev/vector: 500ms
    spec:
      containers:
        - {name: vector, image: "vector:0.50"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: csi-node, namespace: kube-system}
spec:
  selector: {matchLabels: {app: csi-node}}
  template:
    metadata:
      labels: {app: csi-node}
      annotations:
        exit-after.winddown.dev/driver: 300ms
    spec:
      priorityClassName: system-node-critical
      containers:
        - {name: driver, image: "csi-driver:1.9"}

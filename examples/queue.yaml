# A worker whose hook waits longer than the default grace period allows. It is
# killed in the middle of a job, and its database proxy is gone before it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: shop
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
      annotations:
        exit-after.winddown.dev/worker: 10s
        exit-after.winddown.dev/sql-proxy: 1s
    spec:
      initContainers:
        - name: sql-proxy
          image: sql-proxy:2
          restartPolicy: Always
      containers:
        - name: worker
          image: shop-worker:2.1
          lifecycle:
            preStop:
              exec:
                command: [sh, -c, "touch /tmp/draining && sleep 45"]

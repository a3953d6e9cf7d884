# A web server behind a proxy, with a log shipper. It stops cleanly: the app
# first, then its sidecars in reverse order.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        exit-after.winddown.dev/app: 4s
        exit-after.winddown.dev/proxy: 2s
    spec:
      initContainers:
        - name: logs
          image: fluent-bit:4
          restartPolicy: Always
        - name: proxy
          image: envoy:1.36
          restartPolicy: Always
      containers:
        - name: app
          image: shop-web:2.1
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          lifecycle:
            preStop:
              sleep: {seconds: 5}

# Three etcd members, whose leader hands over before it stops. The image needs sh
# and etcdctl.
apiVersion: v1
kind: Service
metadata: {name: etcd}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: etcd}
  ports: [{name: client, port: 2379}, {name: peer, port: 2380}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: etcd}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: etcd}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: etcd}
spec:
  replicas: 3
  serviceName: etcd
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: etcd}}
  template:
    metadata:
      labels: {app: etcd}
      annotations:
        winddown.dev/handover: |
          container: etcd
          timeoutSeconds: 30
          begin: # offer the lead to each other member, until one takes it
            exec:
              command:
                - sh
                - -c
                - |
                  etcdctl member list | while IFS=', ' read -r id state name rest; do
                    [ "$name" != "$NAME" ] && etcdctl move-leader "$id" && break
                  done
          done: # this member is not the leader
            exec:
              command:
                - sh
                - -c
                - |
                  etcdctl endpoint status --write-out=fields | {
                    while read -r key colon value; do
                      case $key in '"MemberID"') self=$value ;; '"Leader"') leader=$value ;; esac
                    done
                    [ -n "$self" ] && [ "$self" != "$leader" ]
                  }
    spec:
      readinessGates: [{conditionType: winddown.dev/serving}]
      containers:
        - name: etcd
          image: etcd-with-shell:3.6
          env:
            - {name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          command:
            - etcd
            - --name=$(NAME)
            - --data-dir=/data/etcd
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --advertise-client-urls=http://$(NAME).etcd:2379
            - --initial-advertise-peer-urls=http://$(NAME).etcd:2380
            - --initial-cluster=etcd-0=http://etcd-0.etcd:2380,etcd-1=http://etcd-1.etcd:2380,etcd-2=http://etcd-2.etcd:2380
          ports: [{name: client, containerPort: 2379}, {name: peer, containerPort: 2380}]
          readinessProbe: {httpGet: {path: /health, port: client}, periodSeconds: 2}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}

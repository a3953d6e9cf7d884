# Generated from deploy/chart by "make manifests".
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: winddown, namespace: "kube-system"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: winddown, namespace: "kube-system"}
data:
  config.yaml: |
    listen: :9775
    mode: observe
    runDir: /run/winddown
    runtimeEndpoint: unix:///run/cri/containerd.sock
    stateDir: /var/lib/winddown
---
# The admission policy of the same name confines each write to the agent's own
# node. It could not confine an eviction, which does not show its pod, so the
# agent evicts with its kubelet's credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: winddown-agent}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: winddown-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: winddown-agent}
subjects: [{kind: ServiceAccount, name: winddown, namespace: "kube-system"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: winddown, namespace: "kube-system"}
spec:
  selector:
    matchLabels: {app: winddown}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app: winddown, app.kubernetes.io/name: winddown, app.kubernetes.io/component: agent}
      annotations:
        winddown.dev/config-checksum: "0e62ed816fcf0faf63066f6a14e89bd59761540e872c6b1dd8d55deae2852058"
    spec:
      serviceAccountName: winddown
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      enableServiceLinks: false
      # The API server's name must resolve while the cluster's DNS is stopping.
      dnsPolicy: Default
      hostNetwork: false
      hostPID: false
      containers:
        - name: agent
          image: "winddown:dev"
          imagePullPolicy: IfNotPresent
          args: [agent]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: WINDDOWN_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          ports:
            - {name: http, containerPort: 9775}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The runtime's socket is open to this group.
            runAsGroup: 0
            runAsUser: 65532
            runAsNonRoot: true
            capabilities: {drop: [ALL]}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: config, mountPath: /etc/winddown, readOnly: true}
            - {name: cri, mountPath: /run/cri, readOnly: true, mountPropagation: HostToContainer}
            - {name: state, mountPath: /var/lib/winddown}
            - {name: run, mountPath: /run/winddown}
      volumes:
        - {name: config, configMap: {name: winddown}}
        # The directory, since a runtime that restarts makes a new socket.
        - {name: cri, hostPath: {path: "/run/containerd", type: Directory}}
        - {name: state, emptyDir: {}}
        - {name: run, emptyDir: {medium: Memory}}
---
# All agents share one account. This holds each to the node that its token names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: winddown-agent}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["", coordination.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [pods, pods/status, nodes, nodes/status, leases, events]
  matchConditions:
    - name: is-an-agent
      expression: request.userInfo.username == "system:serviceaccount:kube-system:winddown"
  variables:
    - name: own
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: kind
      expression: request.resource.resource
    - name: target
      expression: >-
        variables.kind == "pods" ? oldObject.spec.?nodeName.orValue("") :
        variables.kind == "events" ? object.?source.?host.orValue("") : request.name
    - name: annotations
      expression: '[oldObject.metadata.?annotations.orValue({}), object.metadata.?annotations.orValue({})]'
    - name: labels
      expression: '[oldObject.metadata.?labels.orValue({}), object.metadata.?labels.orValue({})]'
  validations:
    - expression: variables.own != "" && variables.target == variables.own
      message: an agent may change only its own node, and that node's pods
      reason: Forbidden
    - expression: >-
        request.operation != "UPDATE" || (
          variables.labels.all(side, side.all(key,
            (variables.kind == "nodes" && key == "node.kubernetes.io/exclude-from-external-load-balancers") ||
            variables.labels[0][?key] == variables.labels[1][?key])) &&
          object.metadata.?finalizers == oldObject.metadata.?finalizers &&
          object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
          variables.annotations.all(side, side.all(key,
            (variables.kind == "nodes" && key.startsWith("winddown.dev/")) || variables.annotations[0][?key] == variables.annotations[1][?key])))
      message: an agent may change no metadata but winddown's annotations and the load balancer label on its Node
      reason: Forbidden
    - expression: variables.kind != "nodes" || object.spec.?taints == oldObject.spec.?taints
      message: an agent may not change taints
      reason: Forbidden
    - expression: >-
        variables.kind != "pods" || request.?subResource.orValue("") != "status" ||
        (object.status.?podIP == oldObject.status.?podIP && object.status.?podIPs == oldObject.status.?podIPs) ||
        (object.status.?podIP.orValue("") == "" && size(object.status.?podIPs.orValue([])) == 0)
      message: an agent may empty a pod's addresses, but not change them
      reason: Forbidden
    - expression: >-
        variables.kind != "nodes" || request.?subResource.orValue("") != "status" || (
          object.metadata.?labels == oldObject.metadata.?labels &&
          object.metadata.?annotations == oldObject.metadata.?annotations &&
          [object.status, oldObject.status].all(side, side.all(key,
            key == "volumesInUse" || (key in object.status && key in oldObject.status && object.status[key] == oldObject.status[key]))) &&
          object.status.?volumesInUse.orValue([]).all(name, name in oldObject.status.?volumesInUse.orValue([])))
      message: an agent may take volumes out of its Node's volumesInUse, and change no other status
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: winddown-agent}
spec:
  policyName: winddown-agent
  validationActions: [Deny]

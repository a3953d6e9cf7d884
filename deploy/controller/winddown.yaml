# Generated from deploy/chart by "make manifests".
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: winddown-controller, namespace: "kube-system"}
---
# The delete guard, for a controller that runs with --guard-listen=:9443 in pods
# labelled app=winddown-controller. It fills in the Secret, the caBundle and the path.
apiVersion: v1
kind: Secret
metadata: {name: winddown-guard, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: winddown-controller}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [apps], resources: [replicasets, deployments], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [winddown-guard]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: winddown-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: winddown-controller}
subjects: [{kind: ServiceAccount, name: winddown-controller, namespace: "kube-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: winddown-controller, namespace: "kube-system"}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [winddown-controller], verbs: [get, update]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [winddown-guard], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: winddown-controller, namespace: "kube-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: winddown-controller}
subjects: [{kind: ServiceAccount, name: winddown-controller, namespace: "kube-system"}]
---
apiVersion: v1
kind: Service
metadata: {name: winddown-guard, namespace: "kube-system"}
spec:
  selector: {app: winddown-controller}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: winddown-controller, namespace: "kube-system"}
spec:
  replicas: 2
  selector:
    matchLabels: {app: winddown-controller}
  template:
    metadata:
      labels: {app: winddown-controller, app.kubernetes.io/name: winddown, app.kubernetes.io/component: controller}
    spec:
      serviceAccountName: winddown-controller
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
      enableServiceLinks: false
      # Its work begins when a node is gone, so that node must not have every replica.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: winddown-controller}}
      containers:
        - name: controller
          image: "winddown:dev"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --listen=:9776
            - --guard-listen=:9443
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: http, containerPort: 9776}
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
            runAsNonRoot: true
            capabilities: {drop: [ALL]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: winddown-guard}
webhooks:
  - name: guard.winddown.dev
    clientConfig:
      service: {name: winddown-guard, namespace: "kube-system"}
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # A guard that is down must not stop a delete.
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
    # An eviction does not show its pod, so each is reviewed.
    matchConditions:
      # A node's shutdown does itself what the guard would, and must not depend on it.
      - name: not-by-a-shutdown
        expression: >-
          !("system:nodes" in request.userInfo.groups) &&
          request.userInfo.username != "system:serviceaccount:kube-system:winddown" &&
          (request.operation == "DELETE" ||
          !has(object.metadata.annotations) || !("winddown.dev/shutting-down" in object.metadata.annotations))
      - name: has-a-handover
        expression: >-
          request.operation != "DELETE" ||
          (has(oldObject.metadata.annotations) && "winddown.dev/handover" in oldObject.metadata.annotations)
---
# The right to patch a pod includes its image. A surge needs far less.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: winddown-controller}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.username == "system:serviceaccount:kube-system:winddown-controller"
  variables:
    - name: labels
      expression: '[oldObject.metadata.?labels.orValue({}), object.metadata.?labels.orValue({})]'
    - name: annotations
      expression: '[oldObject.metadata.?annotations.orValue({}), object.metadata.?annotations.orValue({})]'
  validations:
    - expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        variables.labels.all(side, side.all(key,
          key == "pod-template-hash" || variables.labels[0][?key] == variables.labels[1][?key])) &&
        variables.annotations.all(side, side.all(key,
          key == "winddown.dev/surged" || variables.annotations[0][?key] == variables.annotations[1][?key]))
      message: the controller may change only a pod's owner, pod-template-hash and winddown.dev/surged
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: winddown-controller}
spec:
  policyName: winddown-controller
  validationActions: [Deny]

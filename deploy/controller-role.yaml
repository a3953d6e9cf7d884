# Generated from deploy/chart by "make manifests".
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: winddown-controller, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: winddown-controller}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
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

{{- if .Values.agent.enabled }}
{{- $account := printf "{kind: ServiceAccount, name: winddown, namespace: %q}" .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: winddown, namespace: {{ quote .Release.Namespace }}}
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
  {{- if eq .Values.mode "enforce" }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, endpoints], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [winddown.dev], resources: [nodeshutdowns], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: winddown-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: winddown-agent}
subjects: [{{ $account }}]
{{- if eq .Values.mode "enforce" }}
---
# The agent renews the Lease of the kubelet that it has paused.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: winddown-agent, namespace: kube-node-lease}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: winddown-agent, namespace: kube-node-lease}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: winddown-agent}
subjects: [{{ $account }}]
{{- end }}
{{- end }}

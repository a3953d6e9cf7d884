{{- if .Values.controller.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: winddown-controller, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: winddown-controller}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if .Values.guard.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [winddown-guard]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: winddown-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: winddown-controller}
subjects: [{kind: ServiceAccount, name: winddown-controller, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: winddown-controller, namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [winddown-controller], verbs: [get, update]}
  {{- if .Values.guard.enabled }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [winddown-guard], verbs: [get, update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: winddown-controller, namespace: {{ quote .Release.Namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: winddown-controller}
subjects: [{kind: ServiceAccount, name: winddown-controller, namespace: {{ quote .Release.Namespace }}}]
{{- end }}

{{- if include "winddown.hasController" . -}}
{{- range $path, $_ := .Files.Glob "resources/*.yaml" }}
{{ $.Files.Get $path | trimPrefix "---\n" }}
---
{{- end }}
# The one right that kubelets gain: an agent reads the controller's answer with its kubelet's credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: winddown-answers}
rules:
  - {apiGroups: [winddown.dev], resources: [nodeshutdowns], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: winddown-answers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: winddown-answers}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: winddown-controller, namespace: {{ quote .Release.Namespace }}}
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
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  - {apiGroups: [""], resources: [services, namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [get]}
  - {apiGroups: [kubevirt.io], resources: [virtualmachineinstances], verbs: [get]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [get]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [winddown.dev], resources: [nodeshutdowns], verbs: [list, create, update]}
  - {apiGroups: [winddown.dev], resources: [rolls], verbs: [list, watch]}
  - {apiGroups: [winddown.dev], resources: [rolls/status], verbs: [update]}
  - {apiGroups: [apps], resources: [replicasets, deployments], verbs: [get]}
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
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:winddown-controller"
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

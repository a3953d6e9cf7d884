{{- if .Values.agent.enabled -}}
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
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:winddown"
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
{{- end }}

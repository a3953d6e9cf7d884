# Generated from deploy/chart by "make manifests".
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: winddown-controller, namespace: "kube-system"}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodeshutdowns.winddown.dev
spec:
  group: winddown.dev
  names:
    categories:
    - winddown
    kind: NodeShutdown
    listKind: NodeShutdownList
    plural: nodeshutdowns
    singular: nodeshutdown
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.stage
      name: Stage
      type: string
    - jsonPath: .spec.cause
      name: Cause
      type: string
    - jsonPath: .status.since
      name: Since
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          NodeShutdown is the controller's answer to the agent of the node with the same name.
          Only the controller writes it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is a copy of the last request that the node made.
            properties:
              accept:
                description: Accept has the IDs of findings that are no obstacle,
                  separated by commas.
                type: string
              cause:
                description: Cause is what set a node's shutdown off.
                type: string
              id:
                description: ID is the same for all requests of one shutdown.
                type: string
              refusable:
                description: Refusable means that the shutdown had better be called
                  off than do harm.
                type: boolean
              returns:
                description: Returns means that the node is known to boot again.
                type: boolean
              waitSeconds:
                description: WaitSeconds is how long the agent waits before it goes
                  ahead, or calls the shutdown off.
                format: int64
                type: integer
            required:
            - cause
            - id
            - waitSeconds
            type: object
          status:
            description: Status is how far a node's shutdown has come.
            properties:
              askedAt:
                description: AskedAt is when the controller saw the request, and GrantedAt
                  when the turn began.
                format: date-time
                type: string
              check:
                description: |-
                  Check is the latest verdict on the node. CheckID repeats the annotation
                  winddown.dev/check that it answers.
                properties:
                  findings:
                    items:
                      description: Finding is a problem with how a pod or a node will
                        stop.
                      properties:
                        container:
                          type: string
                        file:
                          type: string
                        fingerprint:
                          description: Fingerprint is its Identity, in the output
                            of plan.
                          type: string
                        id:
                          type: string
                        line:
                          type: integer
                        message:
                          type: string
                        namespace:
                          type: string
                        pod:
                          type: string
                        remedy:
                          description: Remedy is a line of prose, and then lines to
                            paste.
                          type: string
                        severity:
                          description: Severity ranks a finding.
                          type: string
                        trigger:
                          description: Trigger is set in a comparison, to the first
                            one that has the finding.
                          type: string
                      required:
                      - id
                      - message
                      - remedy
                      - severity
                      type: object
                    type: array
                  mayPass:
                    description: MayPass means that each error may go away by itself,
                      as when another node is back.
                    type: boolean
                  name:
                    type: string
                  pods:
                    items:
                      description: PodFate is what a reboot does to one pod.
                      properties:
                        accepted:
                          description: Accepted has the IDs of an outage or a loss
                            that will happen, and that the pod's annotation silences.
                          items:
                            type: string
                          type: array
                        fate:
                          description: Fate is what becomes of a pod.
                          type: string
                        killed:
                          description: Killed has the containers that are expected
                            to be killed.
                          items:
                            type: string
                          type: array
                        name:
                          type: string
                        namespace:
                          type: string
                        why:
                          description: Why says why it does not move, or not before
                            it has stopped.
                          type: string
                      required:
                      - fate
                      - name
                      - namespace
                      type: object
                    type: array
                  safe:
                    description: Safe means that no finding is an error.
                    type: boolean
                  seconds:
                    description: Seconds is how long its pods are expected to take,
                      the wait for replacements included.
                    type: number
                required:
                - findings
                - name
                - pods
                - safe
                - seconds
                type: object
              checkError:
                description: CheckError says why there is no verdict.
                type: string
              checkID:
                type: string
              grantedAt:
                format: date-time
                type: string
              lastKubeletReport:
                description: LastKubeletReport is the Node's last heartbeat before
                  it went down.
                format: date-time
                type: string
              message:
                description: Message says what the stage waits for, or why the shutdown
                  was called off.
                type: string
              pods:
                additionalProperties:
                  description: Decision is what the agent cannot see for itself about
                    one pod.
                  properties:
                    accepted:
                      description: Accepted has the IDs of the findings that the pod
                        has, and that were accepted.
                      items:
                        type: string
                      type: array
                    awaitedServices:
                      description: AwaitedServices are to have an endpoint on another
                        node before the stage Draining ends.
                      items:
                        type: string
                      type: array
                    budgetIsSpent:
                      description: BudgetIsSpent means that it is no use to wait for
                        that budget.
                      type: boolean
                    disruptionBudget:
                      description: DisruptionBudget names the budget that counts the
                        pod as healthy.
                      type: string
                    drains:
                      description: Drains means that it is evicted in the stage Draining.
                      type: boolean
                    fate:
                      description: Fate is what becomes of a pod.
                      type: string
                    group:
                      description: Group is the same for the pods of one operator's
                        object. NeedsPeers means that the others take this one's work
                        over.
                      type: string
                    needsPeers:
                      type: boolean
                    noMove:
                      description: NoMove says why no other node can take the pod.
                      type: string
                    noReplacement:
                      description: NoReplacement says why it is no use to wait for
                        its replacement.
                      type: string
                    oneCopy:
                      description: OneCopy says why its replacement may not run beside
                        it.
                      type: string
                    operator:
                      description: Operator names the object whose operator has to
                        let it go.
                      type: string
                    ready:
                      description: Ready means that the pod was ready before the shutdown.
                      type: boolean
                    sparedServices:
                      description: SparedServices are those for one role or one member,
                        which may be without an endpoint.
                      items:
                        type: string
                      type: array
                    workload:
                      type: string
                  required:
                  - fate
                  - workload
                  type: object
                description: Pods has the decision for each of the node's pods, by
                  UID.
                type: object
              queueMovedAt:
                description: QueueMovedAt is when another node's turn last moved on
                  while this one waited.
                format: date-time
                type: string
              renewalSeconds:
                format: int64
                type: integer
              renewedAt:
                description: |-
                  RenewedAt changes at least every RenewalSeconds while the agent waits, which tells
                  the agent that the controller is still at work.
                format: date-time
                type: string
              settlingSince:
                description: SettlingSince is since when the stage has had nothing
                  left to wait for.
                format: date-time
                type: string
              since:
                format: date-time
                type: string
              stage:
                description: Stage is how far a node's shutdown has come, as the controller
                  sees it.
                type: string
              stuckSince:
                description: StuckSince is since when no replacement that the node
                  waits for has been able to start.
                format: date-time
                type: string
            required:
            - since
            - stage
            type: object
        required:
        - status
        type: object
    served: true
    storage: true
    subresources: {}
---
# The one right that kubelets gain: an agent reads the controller's answer with its kubelet's credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: winddown-answers}
rules:
  - {apiGroups: [winddown.dev], resources: [nodeshutdowns], verbs: [get, list, watch]}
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
  - {apiGroups: [apps], resources: [replicasets, deployments], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [winddown-guard]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: winddown-answers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: winddown-answers}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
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

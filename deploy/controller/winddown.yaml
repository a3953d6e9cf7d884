# Generated from deploy/chart by "make manifests".
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: winddown-controller, namespace: "kube-system"}
---
# The guard, for a controller that runs with --guard-listen=:9443 in pods
# labelled app=winddown-controller. It fills in the Secret, the caBundle and the path.
apiVersion: v1
kind: Secret
metadata: {name: winddown-guard, namespace: "kube-system"}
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
              order:
                description: Order is the ID of the one that the agent obeys, if it
                  does.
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
              bootID:
                type: string
              bootSeconds:
                description: BootSeconds is how long the node's last reboot took,
                  from when its pods had stopped until they had recovered.
                format: int64
                type: integer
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
                        alsoAt:
                          description: AlsoAt has the places of the same workload's
                            other copies, in the output of plan.
                          items:
                            description: Place is a line of a file.
                            properties:
                              file:
                                type: string
                              line:
                                type: integer
                            required:
                            - file
                            type: object
                          type: array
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
              closed:
                description: Closed keeps new pods off a node that a roll reboots,
                  until it has shown that it can run them.
                type: boolean
              downAt:
                description: DownAt is when the node's pods had stopped, and BootID
                  names the boot in which they did.
                format: date-time
                type: string
              ended:
                description: Ending is how the shutdown for an order has ended.
                properties:
                  findings:
                    description: Findings has the IDs of those that stood in the way.
                    items:
                      type: string
                    type: array
                  message:
                    type: string
                  order:
                    description: Order and Request are IDs.
                    type: string
                  request:
                    type: string
                  result:
                    description: Result is a kind of [Ending].
                    type: string
                  suspect:
                    description: Suspect names another node, on which a replacement
                      for one of this node's pods did not turn ready.
                    type: string
                required:
                - order
                - request
                - result
                type: object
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
              order:
                description: Order is there until the agent has taken it, and Ended
                  says what came of the last one.
                properties:
                  accept:
                    type: string
                  bootID:
                    type: string
                  expiresAt:
                    format: date-time
                    type: string
                  givenAt:
                    format: date-time
                    type: string
                  id:
                    type: string
                  nodeUID:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                  roll:
                    description: Roll names the one that gave it.
                    type: string
                  waitSeconds:
                    description: WaitSeconds and Accept go into the agent's request.
                    format: int64
                    type: integer
                required:
                - bootID
                - expiresAt
                - givenAt
                - id
                - nodeUID
                - roll
                - waitSeconds
                type: object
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
                    readyReplicas:
                      description: ReadyReplicas is how many pods of its workload
                        were, if it moves.
                      type: integer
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
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: rolls.winddown.dev
spec:
  group: winddown.dev
  names:
    categories:
    - winddown
    kind: Roll
    listKind: RollList
    plural: rolls
    singular: roll
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Done
      type: string
    - jsonPath: .status.expectedEnd
      name: Ends
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          Roll reboots many nodes, as many at a time as their workloads allow. Whoever may create
          or change one can reboot every node.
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
            description: RollSpec says which nodes to reboot, and within which limits.
              The nodes are picked when the roll begins.
            properties:
              accept:
                description: Accept has the IDs of findings that are no obstacle.
                items:
                  type: string
                maxItems: 64
                type: array
              allNodes:
                description: AllNodes picks every node.
                type: boolean
              bootTimeout:
                description: BootTimeout is how long a node has to be back and recovered,
                  or else the roll halts. The default is 15m.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              cancelled:
                description: Cancelled ends the roll, once the nodes that are down
                  are back.
                type: boolean
              ifRequired:
                description: IfRequired keeps only the nodes whose sentinel file asks
                  for a reboot.
                type: boolean
              maxUnavailable:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  MaxUnavailable is how many nodes may be out at a time, as a number or as a percentage
                  of the nodes that match. It comes to at least 1. The default is 10%.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: want a number from 1 to 5000, or a percentage from 1% to
                    100%
                  rule: 'type(self) == int ? self >= 1 && self <= 5000 : self.matches(''^([1-9][0-9]?|100)%$'')'
              nodes:
                description: Nodes picks nodes by their names.
                items:
                  type: string
                maxItems: 5000
                minItems: 1
                type: array
              paused:
                description: Paused has no further node go down.
                type: boolean
              repeat:
                description: Repeat picks nodes anew in each window, so the roll never
                  ends.
                type: boolean
              resumedHalt:
                description: ResumedHalt lets a halted roll go on, if it equals status.halts.
                format: int32
                maximum: 1000000
                minimum: 0
                type: integer
              selector:
                description: Selector picks nodes by their labels, as in "pool=web,zone!=b".
                  With nodes, it narrows those down.
                maxLength: 4096
                minLength: 1
                type: string
              timeout:
                description: |-
                  Timeout is how long a node waits for replacements, Jobs and operators while the roll makes
                  no progress, before it is passed over. The default is 15m.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              window:
                description: Window is when nodes may begin to go down. Without one,
                  they may at any time.
                properties:
                  days:
                    description: Days has those on which it opens, as in "Sat,Sun"
                      or "Mon-Fri". The default is every day.
                    maxLength: 64
                    type: string
                  end:
                    description: End is the time of day at which it closes. Unless
                      that is after the start, it is on the next day.
                    pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                    type: string
                  start:
                    description: Start is the time of day at which it opens, as in
                      "02:00".
                    pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                    type: string
                  timeZone:
                    description: TimeZone is a name such as "Europe/Berlin" or "UTC".
                    maxLength: 64
                    minLength: 1
                    type: string
                required:
                - end
                - start
                - timeZone
                type: object
            type: object
            x-kubernetes-validations:
            - message: set either allNodes, or nodes and selector
              rule: (has(self.allNodes) && self.allNodes) != (has(self.nodes) || has(self.selector))
            - message: repeat needs a window
              rule: '!has(self.repeat) || !self.repeat || has(self.window)'
          status:
            description: RollStatus is how far a roll has come. It is all that the
              controller needs to go on.
            properties:
              expectedEnd:
                description: ExpectedEnd is an estimate, while the roll runs.
                format: date-time
                type: string
              halts:
                description: Halts counts how often the roll has halted.
                format: int32
                type: integer
              limit:
                description: Limit is spec.maxUnavailable as a number.
                format: int32
                type: integer
              message:
                description: Message says what the roll waits for, why it has halted,
                  or how it has ended.
                type: string
              movedAt:
                format: date-time
                type: string
              nodes:
                description: Nodes has them in the order in which they are tried.
                items:
                  description: RolledNode is one of a roll's nodes.
                  properties:
                    alone:
                      description: Alone means that no other node goes down beside
                        it.
                      type: boolean
                    findings:
                      description: Findings has the IDs of those for which it was
                        passed over.
                      items:
                        type: string
                      type: array
                    harm:
                      description: Harm is what its shutdown's report owns up to.
                      items:
                        description: HarmID is a kind of harm.
                        type: string
                      type: array
                    lapses:
                      description: Lapses counts the orders that its agent did not
                        take.
                      format: int32
                      type: integer
                    message:
                      description: Message says what it waits for, why it was passed
                        over, or how it failed.
                      type: string
                    name:
                      type: string
                    order:
                      description: Order is set while it is Rebooting, and stays if
                        that fails.
                      properties:
                        accept:
                          type: string
                        bootID:
                          type: string
                        expiresAt:
                          format: date-time
                          type: string
                        givenAt:
                          format: date-time
                          type: string
                        id:
                          type: string
                        nodeUID:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                        roll:
                          description: Roll names the one that gave it.
                          type: string
                        waitSeconds:
                          description: WaitSeconds and Accept go into the agent's
                            request.
                          format: int64
                          type: integer
                      required:
                      - bootID
                      - expiresAt
                      - givenAt
                      - id
                      - nodeUID
                      - roll
                      - waitSeconds
                      type: object
                    seconds:
                      description: Seconds is how long it took, from its order until
                        it had recovered.
                      format: int64
                      type: integer
                    stage:
                      description: Stage is that of its shutdown, while it is Rebooting.
                      type: string
                    state:
                      description: NodeState is what a roll has done with a node.
                      type: string
                  required:
                  - name
                  - state
                  type: object
                  x-kubernetes-validations:
                  - rule: self.state != 'Rebooting' || has(self.order)
                maxItems: 5000
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                format: int64
                type: integer
              phase:
                description: RollPhase is what a roll is doing.
                type: string
              progress:
                description: Progress counts the nodes that are done, as in "3/10".
                type: string
              proven:
                description: Proven means that a node has come back since the roll
                  began or halted, so that several may go together.
                type: boolean
              startedAt:
                description: StartedAt is when the nodes were picked, and MovedAt
                  when one last began or ended.
                format: date-time
                type: string
            required:
            - phase
            type: object
            x-kubernetes-validations:
            - rule: has(self.startedAt) == has(self.movedAt)
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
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
  - {apiGroups: [winddown.dev], resources: [rolls], verbs: [list, watch]}
  - {apiGroups: [winddown.dev], resources: [rolls/status], verbs: [update]}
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
        - effect: NoSchedule
          key: winddown.dev/turn
          operator: Exists
        - effect: NoSchedule
          key: node.kubernetes.io/unschedulable
          operator: Exists
      enableServiceLinks: false
      # It tolerates a node that is shutting down, but moves to another if it can.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference: {matchExpressions: [{key: winddown.dev/turn, operator: DoesNotExist}]}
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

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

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

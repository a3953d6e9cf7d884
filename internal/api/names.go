package api

// Manager is winddown's name in managedFields and in Events.
const Manager = "winddown"

// ControllerLease is the name of the Lease that the leading controller holds.
const ControllerLease = "winddown-controller"

// CheckOfCommand ends a [CheckAnnotation] that asks about "winddown reboot", and not about a plain reboot.
const CheckOfCommand = "-command"

// TurnKey is that of the label on a Node that holds its turn, and of the taint that keeps
// new pods away from it until it is cordoned.
const TurnKey = "winddown.dev/turn"

// RollTaint is the key of the taint that steers replacements away from the nodes that a roll has yet to reboot.
const RollTaint = "winddown.dev/to-be-rolled"

// The annotations that users put on pods.
const (
	// ClassAnnotation, StopAfterAnnotation and StopBeforeAnnotation give a pod its place in a shutdown.
	ClassAnnotation      = "winddown.dev/class"
	StopAfterAnnotation  = "winddown.dev/stop-after"
	StopBeforeAnnotation = "winddown.dev/stop-before"
	// ReplaceAnnotation says whether a pod's replacement may run beside it.
	ReplaceAnnotation = "winddown.dev/replace"
	// HandoverAnnotation says how a pod hands its work over before it stops.
	HandoverAnnotation = "winddown.dev/handover"
	// TrafficDelayAnnotation may also be on a Service.
	TrafficDelayAnnotation = "winddown.dev/traffic-delay"
	// IgnoreAnnotation lists, with commas, the findings that a pod or a Node accepts.
	IgnoreAnnotation = "winddown.dev/ignore"
	// These two declare durations for a plan. The container's name follows.
	ExitAfterPrefix    = "exit-after.winddown.dev/"
	PreStopTakesPrefix = "prestop-takes.winddown.dev/"
)

// The values of ReplaceAnnotation, and of the setting of that name.
const (
	ReplaceFirst = "first"
	ReplaceAfter = "after"
)

// SurgedAnnotation marks a pod that the controller has taken from its ReplicaSet. The
// write that removes pod-template-hash adds it, and it holds what is needed to put
// that label back.
const SurgedAnnotation = "winddown.dev/surged"

// The annotations that winddown puts on Nodes.
const (
	// RequestAnnotation has the agent's request for a turn, as JSON.
	RequestAnnotation = "winddown.dev/request"
	// CheckAnnotation asks the controller for a verdict, each time that its value changes.
	CheckAnnotation = "winddown.dev/check"
	// AgentAnnotation is an enforcing agent's sign of life.
	AgentAnnotation = "winddown.dev/agent"
	// ShieldAnnotation lists the other tools' marks that the controller has set for a turn.
	ShieldAnnotation = "winddown.dev/shielded"
	// HaltedAnnotation names the roll that has cordoned a Node, since that did not come back.
	HaltedAnnotation = "winddown.dev/halted-roll"
	// CordonAnnotation marks a cordon as winddown's.
	CordonAnnotation = "winddown.dev/cordoned"
	// ShutdownAnnotation marks a Node whose shutdown has begun, and the evictions of that shutdown.
	ShutdownAnnotation = "winddown.dev/shutting-down"
	// ExcludedAnnotation marks the label that keeps a Node out of load balancers as winddown's.
	ExcludedAnnotation = "winddown.dev/excluded"
	// ReceiptAnnotation lists the pods that are known to have stopped.
	ReceiptAnnotation = "winddown.dev/receipt"
	// An enforcing agent keeps these two there, for plans that are made elsewhere.
	SettingsAnnotation  = "winddown.dev/settings"
	DurationsAnnotation = "winddown.dev/durations"
	// ReportAnnotation has an [Excerpt] of the last shutdown. It is on the Node since a kubelet
	// may write nothing else that lasts: Events expire, and its Lease is stored anew every ten seconds.
	ReportAnnotation = "winddown.dev/last-shutdown"
)

// InstallController is the command that remedies name.
const InstallController = `helm install winddown deploy/chart -n kube-system \
  --set image.repository=IMAGE \
  --set agent.enabled=false --set controller.enabled=true`

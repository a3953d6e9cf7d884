package resource

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
)

// NodeShutdown is the controller's answer to the agent of the node with the same name.
// Only the controller writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=winddown
// +kubebuilder:printcolumn:name=Stage,type=string,JSONPath=`.status.stage`
// +kubebuilder:printcolumn:name=Cause,type=string,JSONPath=`.spec.cause`
// +kubebuilder:printcolumn:name=Since,type=date,JSONPath=`.status.since`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
type NodeShutdown struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is a copy of the last request that the node made.
	// +optional
	Spec   Request `json:"spec,omitzero"`
	Status Status  `json:"status"`
}

// IsLost reports whether the node has not come back from a reboot, or has not recovered.
func (s *NodeShutdown) IsLost() bool {
	return s.Status.Stage == api.StageFailed || (s.Status.Stage == api.StageDown && s.Spec.Returns)
}

// NodeShutdownList is a list of NodeShutdown.
//
// +kubebuilder:object:root=true
type NodeShutdownList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeShutdown `json:"items"`
}

// Request asks for a node's turn to shut down. The agent puts it on its Node, as the
// annotation winddown.dev/request.
type Request struct {
	// ID is the same for all requests of one shutdown.
	ID    string    `json:"id"`
	Cause api.Cause `json:"cause"`
	// Refusable means that the shutdown had better be called off than do harm.
	Refusable bool `json:"refusable,omitempty"`
	// Returns means that the node is known to boot again.
	Returns bool `json:"returns,omitempty"`
	// WaitSeconds is how long the agent waits before it goes ahead, or calls the shutdown off.
	WaitSeconds int64 `json:"waitSeconds"`
	// Accept has the IDs of findings that are no obstacle, separated by commas.
	Accept string `json:"accept,omitempty"`
	// Order is the ID of the one that the agent obeys, if it does.
	Order string `json:"order,omitempty"`
}

// Status is how far a node's shutdown has come.
type Status struct {
	Stage api.Stage   `json:"stage"`
	Since metav1.Time `json:"since"`
	// Message says what the stage waits for, or why the shutdown was called off.
	Message string `json:"message,omitempty"`
	// Pods has the decision for each of the node's pods, by UID.
	Pods map[types.UID]Decision `json:"pods,omitempty"`

	// Check is the latest verdict on the node. CheckID repeats the annotation
	// winddown.dev/check that it answers.
	Check   *api.NodeCheck `json:"check,omitempty"`
	CheckID string         `json:"checkID,omitempty"`
	// CheckError says why there is no verdict.
	CheckError string `json:"checkError,omitempty"`

	// Order is there until the agent has taken it, and Ended says what came of the last one.
	Order *Order  `json:"order,omitempty"`
	Ended *Ending `json:"ended,omitempty"`
	// Closed keeps new pods off a node that a roll reboots, until it has shown that it can run them.
	Closed bool `json:"closed,omitempty"`
	// BootSeconds is how long the node's last reboot took, from when its pods had stopped until they had recovered.
	BootSeconds int64 `json:"bootSeconds,omitempty"`

	// AskedAt is when the controller saw the request, and GrantedAt when the turn began.
	AskedAt   *metav1.MicroTime `json:"askedAt,omitempty"`
	GrantedAt *metav1.MicroTime `json:"grantedAt,omitempty"`
	// QueueMovedAt is when another node's turn last moved on while this one waited.
	QueueMovedAt *metav1.MicroTime `json:"queueMovedAt,omitempty"`
	// SettlingSince is since when the stage has had nothing left to wait for.
	SettlingSince *metav1.MicroTime `json:"settlingSince,omitempty"`
	// StuckSince is since when no replacement that the node waits for has been able to start.
	StuckSince *metav1.MicroTime `json:"stuckSince,omitempty"`
	// DownAt is when the node's pods had stopped, and BootID names the boot in which they did.
	DownAt *metav1.MicroTime `json:"downAt,omitempty"`
	BootID string            `json:"bootID,omitempty"`
	// LastKubeletReport is the Node's last heartbeat before it went down.
	LastKubeletReport *metav1.Time `json:"lastKubeletReport,omitempty"`

	// RenewedAt changes at least every RenewalSeconds while the agent waits, which tells
	// the agent that the controller is still at work.
	RenewedAt      *metav1.MicroTime `json:"renewedAt,omitempty"`
	RenewalSeconds int64             `json:"renewalSeconds,omitempty"`
}

// Decision is what the agent cannot see for itself about one pod.
type Decision struct {
	Workload string   `json:"workload"`
	Fate     api.Fate `json:"fate"`
	// Ready means that the pod was ready before the shutdown.
	Ready bool `json:"ready,omitempty"`
	// ReadyReplicas is how many pods of its workload were, if it moves.
	ReadyReplicas int `json:"readyReplicas,omitempty"`
	// NoMove says why no other node can take the pod.
	NoMove string `json:"noMove,omitempty"`
	// OneCopy says why its replacement may not run beside it.
	OneCopy string `json:"oneCopy,omitempty"`
	// NoReplacement says why it is no use to wait for its replacement.
	NoReplacement string `json:"noReplacement,omitempty"`
	// DisruptionBudget names the budget that counts the pod as healthy.
	DisruptionBudget string `json:"disruptionBudget,omitempty"`
	// BudgetIsSpent means that it is no use to wait for that budget.
	BudgetIsSpent bool `json:"budgetIsSpent,omitempty"`
	// Accepted has the IDs of the findings that the pod has, and that were accepted.
	Accepted []string `json:"accepted,omitempty"`

	// Drains means that it is evicted in the stage Draining.
	Drains bool `json:"drains,omitempty"`
	// Operator names the object whose operator has to let it go.
	Operator string `json:"operator,omitempty"`
	// Group is the same for the pods of one operator's object. NeedsPeers means that the others take this one's work over.
	Group      string `json:"group,omitempty"`
	NeedsPeers bool   `json:"needsPeers,omitempty"`
	// SparedServices are those for one role or one member, which may be without an endpoint.
	SparedServices []string `json:"sparedServices,omitempty"`
	// AwaitedServices are to have an endpoint on another node before the stage Draining ends.
	AwaitedServices []string `json:"awaitedServices,omitempty"`
}

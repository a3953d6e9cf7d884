package resource

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
)

// Roll reboots many nodes, as many at a time as their workloads allow. Whoever may create
// or change one can reboot every node.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=winddown
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Done,type=string,JSONPath=`.status.progress`
// +kubebuilder:printcolumn:name=Ends,type=string,JSONPath=`.status.expectedEnd`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
type Roll struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec RollSpec `json:"spec"`
	// +optional
	Status RollStatus `json:"status,omitzero"`
}

// RollList is a list of Roll.
//
// +kubebuilder:object:root=true
type RollList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Roll `json:"items"`
}

// RollSpec says which nodes to reboot, and within which limits. The nodes are picked when the roll begins.
//
// +kubebuilder:validation:XValidation:rule="(has(self.allNodes) && self.allNodes) != (has(self.nodes) || has(self.selector))",message="set either allNodes, or nodes and selector"
// +kubebuilder:validation:XValidation:rule="!has(self.repeat) || !self.repeat || has(self.window)",message="repeat needs a window"
type RollSpec struct {
	// Nodes picks nodes by their names.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=5000
	Nodes []string `json:"nodes,omitempty"`
	// Selector picks nodes by their labels, as in "pool=web,zone!=b". With nodes, it narrows those down.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Selector string `json:"selector,omitempty"`
	// AllNodes picks every node.
	AllNodes bool `json:"allNodes,omitempty"`
	// IfRequired keeps only the nodes whose sentinel file asks for a reboot.
	IfRequired bool `json:"ifRequired,omitempty"`

	// MaxUnavailable is how many nodes may be out at a time, as a number or as a percentage
	// of the nodes that match. It comes to at least 1. The default is 10%.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 5000 : self.matches('^([1-9][0-9]?|100)%$')",message="want a number from 1 to 5000, or a percentage from 1% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// BootTimeout is how long a node has to be back and recovered, or else the roll halts. The default is 15m.
	BootTimeout Duration `json:"bootTimeout,omitempty"`
	// Timeout is how long a node waits for replacements, Jobs and operators while the roll makes
	// no progress, before it is passed over. The default is 15m.
	Timeout Duration `json:"timeout,omitempty"`
	// Accept has the IDs of findings that are no obstacle.
	// +kubebuilder:validation:MaxItems=64
	Accept []string `json:"accept,omitempty"`

	// Window is when nodes may begin to go down. Without one, they may at any time.
	Window *Window `json:"window,omitempty"`
	// Repeat picks nodes anew in each window, so the roll never ends.
	Repeat bool `json:"repeat,omitempty"`

	// Paused has no further node go down.
	Paused bool `json:"paused,omitempty"`
	// Cancelled ends the roll, once the nodes that are down are back.
	Cancelled bool `json:"cancelled,omitempty"`
	// ResumedHalt lets a halted roll go on, if it equals status.halts.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	ResumedHalt int32 `json:"resumedHalt,omitempty"`
}

// Duration is a text such as "90s" or "1h30m". It is not a metav1.Duration, of which one
// that does not parse would make every Roll unreadable.
//
// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
// +kubebuilder:validation:MaxLength=32
type Duration string

// Window is a maintenance window.
type Window struct {
	// Days has those on which it opens, as in "Sat,Sun" or "Mon-Fri". The default is every day.
	// +kubebuilder:validation:MaxLength=64
	Days string `json:"days,omitempty"`
	// Start is the time of day at which it opens, as in "02:00".
	// +kubebuilder:validation:Pattern=`^([01]?[0-9]|2[0-3]):[0-5][0-9]$`
	Start string `json:"start"`
	// End is the time of day at which it closes. Unless that is after the start, it is on the next day.
	// +kubebuilder:validation:Pattern=`^([01]?[0-9]|2[0-3]):[0-5][0-9]$`
	End string `json:"end"`
	// TimeZone is a name such as "Europe/Berlin" or "UTC".
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone"`
}

// RollPhase is what a roll is doing.
type RollPhase string

// The phases.
const (
	// RollInvalid has a spec that cannot be carried out, and waits for that to change.
	RollInvalid RollPhase = "Invalid"
	// RollScheduled waits for its window, or for a node that asks for a reboot.
	RollScheduled RollPhase = "Scheduled"
	// RollQueued waits for another roll.
	RollQueued  RollPhase = "Queued"
	RollRunning RollPhase = "Running"
	RollPaused  RollPhase = "Paused"
	// RollHalted has lost a node, and waits for a person.
	RollHalted RollPhase = "Halted"
	// RollCancelling waits for the nodes that were past calling off.
	RollCancelling RollPhase = "Cancelling"
	RollCancelled  RollPhase = "Cancelled"
	RollComplete   RollPhase = "Complete"
)

// IsOver reports whether a roll in that phase will never do anything again.
func (p RollPhase) IsOver() bool { return p == RollCancelled || p == RollComplete }

// RollStatus is how far a roll has come. It is all that the controller needs to go on.
//
// +kubebuilder:validation:XValidation:rule="has(self.startedAt) == has(self.movedAt)"
type RollStatus struct {
	Phase RollPhase `json:"phase"`
	// Message says what the roll waits for, why it has halted, or how it has ended.
	Message            string `json:"message,omitempty"`
	ObservedGeneration int64  `json:"observedGeneration,omitempty"`
	// Progress counts the nodes that are done, as in "3/10".
	Progress string `json:"progress,omitempty"`
	// Limit is spec.maxUnavailable as a number.
	Limit int32 `json:"limit,omitempty"`
	// Halts counts how often the roll has halted.
	Halts int32 `json:"halts,omitempty"`
	// Proven means that a node has come back since the roll began or halted, so that several may go together.
	Proven bool `json:"proven,omitempty"`

	// StartedAt is when the nodes were picked, and MovedAt when one last began or ended.
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	MovedAt   *metav1.Time `json:"movedAt,omitempty"`
	// ExpectedEnd is an estimate, while the roll runs.
	ExpectedEnd *metav1.Time `json:"expectedEnd,omitempty"`

	// Nodes has them in the order in which they are tried.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=5000
	Nodes []RolledNode `json:"nodes,omitempty"`
}

// Count returns how many of the nodes are in that state.
func (s RollStatus) Count(state NodeState) (count int) {
	for _, n := range s.Nodes {
		if n.State == state {
			count++
		}
	}
	return count
}

// NodeState is what a roll has done with a node.
type NodeState string

// The states.
const (
	NodePending NodeState = "Pending"
	// NodeRebooting has an order, and goes through the stages of a shutdown.
	NodeRebooting NodeState = "Rebooting"
	NodeDone      NodeState = "Done"
	// NodePassedOver was not rebooted, as that was not safe.
	NodePassedOver NodeState = "PassedOver"
	// NodeFailed did not come back, or its pods did not.
	NodeFailed NodeState = "Failed"
)

// NodeStates lists them all.
var NodeStates = []NodeState{NodePending, NodeRebooting, NodeDone, NodePassedOver, NodeFailed}

// RolledNode is one of a roll's nodes.
//
// +kubebuilder:validation:XValidation:rule="self.state != 'Rebooting' || has(self.order)"
type RolledNode struct {
	Name  string    `json:"name"`
	State NodeState `json:"state"`
	// Stage is that of its shutdown, while it is Rebooting.
	Stage api.Stage `json:"stage,omitempty"`
	// Message says what it waits for, why it was passed over, or how it failed.
	Message string `json:"message,omitempty"`
	// Findings has the IDs of those for which it was passed over.
	Findings []string `json:"findings,omitempty"`
	// Seconds is how long it took, from its order until it had recovered.
	Seconds int64 `json:"seconds,omitempty"`
	// Harm is what its shutdown's report owns up to.
	Harm []api.HarmID `json:"harm,omitempty"`

	// Order is set while it is Rebooting, and stays if that fails.
	Order *Order `json:"order,omitempty"`
	// Alone means that no other node goes down beside it.
	Alone bool `json:"alone,omitempty"`
	// Lapses counts the orders that its agent did not take.
	Lapses int32 `json:"lapses,omitempty"`
}

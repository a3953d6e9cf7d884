package resource

import (
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Order has a node's agent do what "winddown reboot" does. It is good for one boot of one
// Node, and for a short time.
type Order struct {
	ID string `json:"id"`
	// Roll names the one that gave it.
	Roll      string      `json:"roll"`
	NodeUID   types.UID   `json:"nodeUID"`
	BootID    string      `json:"bootID"`
	GivenAt   metav1.Time `json:"givenAt"`
	ExpiresAt metav1.Time `json:"expiresAt"`
	// WaitSeconds and Accept go into the agent's request.
	WaitSeconds int64  `json:"waitSeconds"`
	Accept      string `json:"accept,omitempty"`
}

// Ending is how the shutdown for an order has ended.
type Ending struct {
	// Order and Request are IDs.
	Order   string `json:"order"`
	Request string `json:"request"`
	Result  Result `json:"result"`
	Message string `json:"message,omitempty"`
	// Findings has the IDs of those that stood in the way.
	Findings []string `json:"findings,omitempty"`
	// Suspect names another node, on which a replacement for one of this node's pods did not turn ready.
	Suspect string `json:"suspect,omitempty"`
}

// Result is a kind of [Ending].
type Result string

// The results.
const (
	// Recovered means that the node and its pods are as ready as before.
	Recovered Result = "Recovered"
	// Withdrawn means that the roll took its order back, and Refused that anyone else called the shutdown off.
	Withdrawn Result = "Withdrawn"
	Refused   Result = "Refused"
	// Failed means that the node or its pods did not come back in time.
	Failed Result = "Failed"
)

// RequestID is that of the shutdown whose report has this start.
func RequestID(startedAt time.Time) string { return strconv.FormatInt(startedAt.UnixNano(), 36) }

package controller

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/controller/fleet"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/podspec"
)

const (
	// headStart leaves a gate to the node's agent first.
	headStart = 5 * time.Second
	// fewNodes that are not ready are no partition, whatever their share.
	fewNodes = 2
)

// Policy is what the controller may do.
type Policy struct {
	// ForceAfter, if positive, releases a pod on time alone.
	ForceAfter        time.Duration
	ForceStatefulSets bool
	// Taint puts a node out of service on its receipt.
	Taint bool
	// MaxUnready is the share of nodes at which it stands still.
	MaxUnready float64
	// SurgeTimeout is how long a pod may be without its ReplicaSet. If it is zero, no
	// surge begins.
	SurgeTimeout time.Duration
}

// partitioned reports whether so many nodes are not ready that it is likelier the
// control plane that is cut off.
func (p Policy) partitioned(nodes []*fleet.NodeDigest) bool {
	var unready int
	for _, node := range nodes {
		if !node.Ready {
			unready++
		}
	}
	return unready > fewNodes && float64(unready) >= p.MaxUnready*float64(len(nodes))
}

// decide returns what there is to do, most urgent first. owesUndo says whether an
// earlier pod of the same name went away with its handover not undone.
func (p Policy) decide(now time.Time, nodes []*fleet.NodeDigest, pods []*fleet.PodDigest, owesUndo func(*fleet.PodDigest) bool) (actions []action) {
	byName := make(map[string]*fleet.NodeDigest, len(nodes))
	for _, node := range nodes {
		byName[node.Name] = node
	}
	unaccounted := map[string]bool{}
	for _, pod := range pods {
		node := byName[pod.Node]
		add := func(k kind, why string) { actions = append(actions, action{k, pod, node, why}) }
		if node != nil && node.Receipt != nil && pod.Runs && !pod.Static && !pod.Agent && !names(node.Receipt, pod) {
			unaccounted[node.Name] = true
		}
		switch why := p.stranded(now, pod, node); {
		case why != "":
			add(release, why)
		case pod.DeletionTimestamp != nil:
		case pod.Debris:
			add(sweep, "The kubelet's node shutdown ended it.")
		case owesUndo(pod):
			add(carryUndo, "The pod that it replaces had begun a handover.")
		case pod.AwaitsGate && node != nil && now.Sub(pod.CreationTimestamp.Time) > headStart:
			add(openGate, fmt.Sprintf("No agent has set %s.", podspec.Serving))
		}
	}
	for _, node := range nodes {
		off := !node.Ready && node.Receipt != nil
		if node.Tainted && !off {
			actions = append(actions, action{kind: untaint, node: node, why: "Its kubelet has reported again."})
		} else if p.Taint && off && !unaccounted[node.Name] && !node.Tainted && !node.OutOfService {
			actions = append(actions, action{kind: taint, node: node, why: "Its receipt shows that all of its pods have stopped."})
		}
	}
	if p.partitioned(nodes) {
		actions = slices.DeleteFunc(actions, func(a action) bool { return a.kind.destroys() })
	}
	slices.SortStableFunc(actions, func(a, b action) int { return cmp.Compare(slices.Index(kinds, a.kind), slices.Index(kinds, b.kind)) })
	return actions
}

func names(r *nodespec.Receipt, pod *fleet.PodDigest) bool {
	return slices.Contains(r.Pods, string(pod.UID))
}

// stranded says on what grounds pod may be deleted without its kubelet, or is empty.
func (p Policy) stranded(now time.Time, pod *fleet.PodDigest, node *fleet.NodeDigest) string {
	forced := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0 // only finalizers hold it
	if pod.DeletionTimestamp == nil || now.Before(pod.DeletionTimestamp.Time) || forced || pod.Static || node == nil || node.Ready {
		return ""
	}
	switch {
	case node.Receipt != nil && names(node.Receipt, pod):
		return fmt.Sprintf("The receipt of %s shows that its containers have stopped.", node.Name)
	case node.OutOfService:
		return fmt.Sprintf("%s has the out-of-service taint.", node.Name)
	case p.ForceAfter > 0 && now.Sub(pod.DeletionTimestamp.Time) >= p.ForceAfter && (pod.Owner != "StatefulSet" || p.ForceStatefulSets):
		return fmt.Sprintf("It is %s overdue on %s, which is not ready. Its containers may still run.", p.ForceAfter, node.Name)
	default:
		return ""
	}
}

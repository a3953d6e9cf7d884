// Package check puts the policy to work on real Nodes. It gives it the settings that each
// agent has published, and the predictions of package lint.
//
// It touches nothing but the [Snapshot] that it reads.
package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/policy"
)

// Snapshot is one that is read as it is needed. See package reader.
type Snapshot interface {
	policy.Snapshot
	ControllerLeases() []*coordinationv1.Lease
	Preload()
	Err() error
}

// Query picks the nodes that have one of Names, if there are any, and match Selector.
type Query struct {
	Names    []string
	Selector labels.Selector
	// Accept has the IDs of findings that are no obstacle.
	Accept []string
	// AsInstalled judges as if each agent and the controller were there.
	AsInstalled bool
}

// preloadFrom is how many nodes make listing the whole cluster cheaper than asking about each pod.
const preloadFrom = 4

// ErrNoMatch is for a selector that picks no node.
var ErrNoMatch = errors.New(`no node of the cluster matches: "kubectl get nodes --show-labels" lists them`)

// VerifyAccepted refuses an ID that no finding has, so that a typing error does not pass for consent.
func VerifyAccepted(ids []string) error {
	for _, id := range ids {
		if !slices.ContainsFunc(slices.Concat(policy.Rules(), findings.Rules()), func(r api.Rule) bool { return r.ID == id }) {
			return fmt.Errorf(`there is no finding %q: "winddown check" prints the ID of each that it reports`, id)
		}
	}
	return nil
}

// NewView returns one that predicts as "winddown plan" does.
func NewView(snapshot policy.Snapshot, now time.Time) *policy.View {
	return policy.NewView(snapshot, findings.OfReboot, now)
}

// Run judges a plain reboot of each node by itself, and returns the worst verdict first.
// With an error, nothing can be told.
func Run(snapshot Snapshot, q Query) (api.RebootCheck, error) {
	picked, err := q.Load(snapshot)
	if err != nil {
		return api.RebootCheck{}, err
	}
	now := time.Now()
	view, published := NewView(snapshot, now), Published{}
	hasController := sync.OnceValue(func() bool { return HasController(snapshot) })
	for _, node := range snapshot.Nodes() {
		if node.Labels[api.TurnKey] != "" {
			view.Leaves(node.Name, true)
			view.Down(node.Name)
		}
	}
	verdicts := make([]api.NodeCheck, len(picked))
	for i, node := range picked {
		reboot, err := published.PlainReboot(node)
		if err != nil {
			verdicts[i] = policy.Unreadable(node.Name, err)
			continue
		}
		switch reboot.Accept, reboot.WhyAbsent = q.Accept, nodespec.WhyUnprotected(node, now); {
		case q.AsInstalled:
		case reboot.WhyAbsent != "":
			reboot.Presence = policy.Absent
		case !hasController():
			reboot.Presence = policy.AgentAlone
		}
		if verdicts[i] = view.Judge(node, reboot).Check; snapshot.Err() != nil {
			return api.RebootCheck{}, snapshot.Err()
		}
	}
	slices.SortFunc(verdicts, func(a, b api.NodeCheck) int {
		return cmp.Or(len(b.Errors())-len(a.Errors()), len(b.Findings)-len(a.Findings), cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.Name, b.Name))
	})
	doc := api.NewRebootCheck(verdicts...)
	doc.AsInstalled = q.AsInstalled
	return doc, nil
}

// leaseTime is how long a Lease counts after its last renewal. It allows for a change of
// leader, and for a workstation's clock.
const leaseTime = time.Minute

// HasController reports whether one leads.
func HasController(snapshot Snapshot) bool {
	return slices.ContainsFunc(snapshot.ControllerLeases(), isHeld)
}

func isHeld(lease *coordinationv1.Lease) bool {
	spec := lease.Spec
	return ptr.Deref(spec.HolderIdentity, "") != "" && spec.RenewTime != nil && time.Since(spec.RenewTime.Time) < leaseTime
}

// Load picks the nodes, and gets snapshot ready for judging them.
func (q Query) Load(snapshot Snapshot) ([]*corev1.Node, error) {
	picked, err := q.Pick(snapshot.Nodes())
	if err == nil && len(picked) >= preloadFrom {
		snapshot.Preload()
	}
	return picked, cmp.Or(snapshot.Err(), err)
}

// Pick returns the nodes that match, and an error if none does or a name is unknown.
func (q Query) Pick(all []*corev1.Node) (picked []*corev1.Node, _ error) {
	found := map[string]bool{}
	for _, name := range q.Names {
		found[name] = false
	}
	for _, node := range all {
		_, named := found[node.Name]
		if named {
			found[node.Name] = true
		}
		if (named || len(q.Names) == 0) && (q.Selector == nil || q.Selector.Matches(labels.Set(node.Labels))) {
			picked = append(picked, node)
		}
	}
	if i := slices.IndexFunc(q.Names, func(name string) bool { return !found[name] }); i >= 0 {
		return picked, fmt.Errorf(`the cluster has no node %q: "kubectl get nodes" lists them`, q.Names[i])
	} else if len(picked) == 0 {
		return nil, ErrNoMatch
	}
	return picked, nil
}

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
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/policy"
)

// Snapshot is one that is read as it is needed. See package reader.
type Snapshot interface {
	policy.Snapshot
	Preload()
	Err() error
}

// Query picks the nodes that have one of Names, if there are any, and match Selector.
type Query struct {
	Names    []string
	Selector labels.Selector
	// Accept has the IDs of findings that are no obstacle.
	Accept []string
}

// preloadFrom is how many nodes make listing the whole cluster cheaper than asking about each pod.
const preloadFrom = 4

// NewRound returns one that predicts as "winddown plan" does.
func NewRound(snapshot policy.Snapshot, now time.Time) *policy.Round {
	return policy.NewRound(snapshot, findings.OfReboot, now)
}

// Run judges a plain reboot of each node by itself, and returns the worst verdict first.
// With an error, nothing can be told.
func Run(snapshot Snapshot, q Query) (api.RebootCheck, error) {
	picked, err := q.pick(snapshot.Nodes())
	if err := cmp.Or(snapshot.Err(), err); err != nil {
		return api.RebootCheck{}, err
	} else if len(picked) >= preloadFrom {
		snapshot.Preload()
	}
	round, published := NewRound(snapshot, time.Now()), Published{}
	for _, node := range snapshot.Nodes() {
		if node.Labels[api.TurnKey] != "" {
			round.Leaves(node.Name, true)
			round.Down(node.Name)
		}
	}
	verdicts := make([]api.NodeCheck, len(picked))
	for i, node := range picked {
		reboot, err := published.PlainReboot(node)
		if reboot.Accept = q.Accept; err == nil {
			verdicts[i], err = round.Judge(node, reboot).Check, snapshot.Err()
		}
		if err != nil {
			return api.RebootCheck{}, err
		}
	}
	slices.SortFunc(verdicts, func(a, b api.NodeCheck) int {
		return cmp.Or(len(b.Errors())-len(a.Errors()), len(b.Findings)-len(a.Findings), cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.Name, b.Name))
	})
	return api.NewRebootCheck(verdicts...), nil
}

func (q Query) pick(all []*corev1.Node) (picked []*corev1.Node, _ error) {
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
		return nil, fmt.Errorf("the cluster has no node %q", q.Names[i])
	} else if len(picked) == 0 {
		return nil, errors.New("no node of the cluster matches")
	}
	return picked, nil
}

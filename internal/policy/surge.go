package policy

import (
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// canSurge reports whether p's replacement may be started before anything is done to p.
func (p *Pod) canSurge() bool {
	return p.Move.Eviction == graph.EvictFirst && p.Fate == api.Moves && p.noSurge == "" && podspec.IsReady(p.Spec)
}

// followSurges says of each pod that is surged, or is about to be, what it waits for.
func (t *trial) followSurges() {
	surged := map[*policyv1.PodDisruptionBudget]int32{}
	for _, p := range t.Pods {
		if p.Surges = p.Surges || (podspec.IsSurged(p.Spec) && p.canSurge()); p.Surges {
			surged[t.budgetOf(p)]++
		}
	}
	for _, p := range t.Pods {
		switch budget := t.budgetOf(p); {
		case !p.Surges:
		case !podspec.IsSurged(p.Spec):
			p.Awaits = "its replacement is being asked for"
		case len(p.Move.Last()) > 0:
			t.followSurge(p, "Service "+api.Some(p.Move.Last())+" has no ready endpoint on another node")
		case budget != nil && t.spare(budget) < surged[budget]:
			t.followSurge(p, "disruption budget "+budget.Name+" does not count its replacement yet")
		}
	}
}

func (t *trial) followSurge(p *Pod, missing string) {
	siblings := t.siblingsOf(p.Spec)
	switch {
	case p.needsNode && slices.ContainsFunc(siblings, t.awaitsNewNode):
		p.Awaits = missing + ", and an autoscaler has yet to add one"
		return
	case !t.HasSurvivor(t.node.Name) && !p.needsNode:
		p.Move.NoReplacement = graph.NoRoom
		return
	case t.recovering(siblings, t.node.Name) != nil:
		p.Awaits = missing
		return
	case !wantsPods(t.snapshot.ReplicaSet(p.Spec.Namespace, podspec.SurgeOf(p.Spec).ReplicaSet)):
		p.Move.NoReplacement = "its ReplicaSet no longer wants a pod"
		return
	}
	p.Awaits, p.Stuck = missing, "no replacement is starting"
	for _, m := range siblings {
		if m.stuck != "" {
			p.Stuck = fmt.Sprintf("its replacement %s %s", m.name, m.stuck)
		}
	}
}

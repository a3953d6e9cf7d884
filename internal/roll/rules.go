package roll

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy"
)

// downTime is how long a node that is not ready is expected to be so again.
const downTime = 5 * time.Minute

// rules say when a node may go down. The director and the forecast share them.
type rules struct {
	Terms
	now       time.Time
	view      *policy.View
	published check.Published
	// rebooting counts the roll's nodes that are under way. One of them may be alone, or of the control plane.
	rebooting           int
	alone, controlPlane bool
	// proven means that a node has come back, so that the next need not go alone.
	proven bool
	// noController is only ever true in a forecast.
	noController bool
}

// obstacle says why a node may not go now. It is zero if it may.
type obstacle struct {
	message string
	// findings is empty if the node only has to wait for something that is under way.
	findings []api.Finding
	lasts    bool
}

func against(lasts bool, findings ...api.Finding) obstacle {
	return obstacle{findings[0].Sentence(), findings, lasts}
}

func (o obstacle) ids() (ids []string) {
	for _, f := range o.findings {
		ids = append(ids, f.ID)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// verdict is that on "winddown reboot" with the roll's terms.
func (r *rules) verdict(node *corev1.Node) (*policy.Verdict, error) {
	shutdown, err := r.published.PlainReboot(node)
	if err != nil {
		return nil, err
	}
	shutdown.Wait, shutdown.Accept, shutdown.AwaitsWork = r.timeout, r.Accept, true
	return r.view.Judge(node, shutdown), nil
}

// judge returns a verdict if there is no obstacle with findings.
func (r *rules) judge(node *corev1.Node) (*policy.Verdict, obstacle) {
	if _, why := nodespec.AgentOf(node, r.now); why != "" && !r.AsInstalled {
		return nil, against(true, policy.NothingReboots(why))
	} else if r.noController {
		return nil, against(true, policy.NothingReboots("no winddown controller runs"))
	} else if !nodespec.IsReady(node) {
		return nil, against(r.now.Sub(nodespec.ReadyCondition(node).LastTransitionTime.Time) > downTime, policy.NodeDown("It is not ready."))
	}
	switch v, err := r.verdict(node); {
	case err != nil:
		return nil, against(true, policy.Unreadable(node.Name, err).Findings...)
	case !v.Check.Safe:
		return nil, against(!v.Check.MayPass, v.Check.Errors()...)
	case v.HasOnlyAPIServer && r.rebooting > 0:
		return v, obstacle{message: "It has the only API server, so it goes alone."}
	default:
		return v, obstacle{message: v.Passing}
	}
}

// keepsApart reports whether node has to wait for another of the control plane.
func (r *rules) keepsApart(node *corev1.Node) bool {
	return r.controlPlane && nodespec.IsControlPlane(node)
}

// grant takes a node to be going down, and reports whether it goes alone.
func (r *rules) grant(node *corev1.Node, v *policy.Verdict) (alone bool) {
	r.expect(node.Name, v)
	alone = !r.proven || v.HasOnlyAPIServer
	r.count(node, alone)
	return alone
}

// expect has later verdicts allow for a node that has no turn yet.
func (r *rules) expect(node string, v *policy.Verdict) {
	r.view.Grant(v)
	r.view.Occupy(node, v.Decisions())
}

func (r *rules) count(node *corev1.Node, alone bool) {
	r.rebooting, r.alone, r.controlPlane = r.rebooting+1, r.alone || alone, r.controlPlane || nodespec.IsControlPlane(node)
}

// isShut reports whether no further node may go, whichever it is.
func (r *rules) isShut(out, limit int) bool {
	return r.alone || out >= limit || (!r.proven && r.rebooting > 0)
}

func overLimit(out []string, limit int) obstacle {
	return against(false, policy.NodeDown(fmt.Sprintf("Node %s is out, and --max-unavailable allows %d at a time.", api.Some(out), limit)))
}

// firstToTry puts the control plane last until a node has come back, since a worker is easier to spare.
func (r *rules) firstToTry(pending []*corev1.Node) []*corev1.Node {
	if r.proven {
		return pending
	}
	workers := slices.DeleteFunc(slices.Clone(pending), nodespec.IsControlPlane)
	return append(workers, slices.DeleteFunc(slices.Clone(pending), func(n *corev1.Node) bool { return !nodespec.IsControlPlane(n) })...)
}

// fewNodes go by their names, which a person can follow.
const fewNodes = 100

// scatter keeps apart the nodes of a large roll whose names are alike, since those tend to share workloads.
func scatter(name string, nodes int) uint32 {
	if nodes <= fewNodes {
		return 0
	}
	return crc32.ChecksumIEEE([]byte(name))
}

// inOrder puts first the nodes that have to go one after another, since the longest such chain
// decides how long a roll takes. Those with work that runs to an end come last, by when it may have.
func inOrder(nodes []*corev1.Node, podsOn func(string) []*corev1.Pod) []*corev1.Node {
	const controlPlane = "the control plane"
	chains, lengths, busy := map[string][]string{}, map[string]int{}, map[string]int{}
	for _, node := range nodes {
		var own []string
		if nodespec.IsControlPlane(node) {
			own = append(own, controlPlane)
		}
		for _, pod := range podsOn(node.Name) {
			switch owner := podspec.Owner(pod); {
			case podspec.IsFinished(pod):
			case podspec.RunsToCompletion(pod):
				busy[node.Name] = 1
			case owner != "ReplicaSet" && owner != "DaemonSet":
				own = append(own, podspec.Workload(pod))
			}
		}
		chains[node.Name] = slices.Compact(slices.Sorted(slices.Values(own)))
		for _, chain := range chains[node.Name] {
			lengths[chain]++
		}
	}
	// A node's place is the first that is still free in all its chains. What is left of those is its priority.
	type place struct {
		chain  string
		number int
	}
	nodes = slices.SortedFunc(slices.Values(nodes), func(a, b *corev1.Node) int {
		return cmp.Or(busy[a.Name]-busy[b.Name], cmp.Compare(scatter(a.Name, len(nodes)), scatter(b.Name, len(nodes))), cmp.Compare(a.Name, b.Name))
	})
	taken, left := map[place]bool{}, map[string]int{}
	for _, node := range nodes {
		own, number := chains[node.Name], 0
		for slices.ContainsFunc(own, func(chain string) bool { return taken[place{chain, number}] }) {
			number++
		}
		for _, chain := range own {
			if taken[place{chain, number}] = true; lengths[chain] > 1 {
				left[node.Name] = max(left[node.Name], lengths[chain]-number, 1)
			}
		}
	}
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return left[b.Name] - left[a.Name] })
	return nodes
}

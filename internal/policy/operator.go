package policy

import (
	"cmp"
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

var waitsForOperator = api.Rule{
	ID: "waits-for-operator", Severity: api.Warning,
	Summary: "An operator has to let a pod go, and is expected to.",
	Detail: "The pod's disruption budget refuses although all of its pods are healthy, and a custom resource owns the pod or the budget. Or its operator is known to answer evictions, as KubeVirt and Strimzi do. " +
		"The node is cordoned, and the pod is evicted again and again, as in a drain. If the operator never lets go, `winddown reboot` is called off, and a plain reboot goes ahead when its time is up.",
}

// operatorOf also takes the owner of pod's disruption budget for its operator.
func operatorOf(pod *corev1.Pod, budgets []*policyv1.PodDisruptionBudget) podspec.Operator {
	o := podspec.OperatorOf(pod)
	for _, budget := range budgets {
		o.Name = cmp.Or(o.Name, podspec.CustomOwner(budget))
	}
	return o
}

// peersOf returns the pods that could take over from one of an operator's, itself included.
func (view *View) peersOf(pod *corev1.Pod) []*member {
	peers := slices.Clip(view.siblingsOf(pod))
	for _, budget := range view.namespace(pod.Namespace).budgetsOf(pod) {
		peers = append(peers, view.membersOf(pod.Namespace).byBudget[budget]...)
	}
	return peers
}

// hasStandIn reports whether pod's operator has a ready pod on another node, or will start one.
// Its Services for one role or one member then need no endpoint of their own.
func (t *trial) hasStandIn(pod *corev1.Pod, o podspec.Operator) bool {
	if owner := podspec.Owner(pod); owner == "ReplicaSet" && !graph.ServesVolumes(pod) && whyOneCopy(t.snapshot, pod) == "" {
		return false // a surge serves its clients better
	}
	if o.Migrates {
		return t.whyNoMigration(pod) == ""
	}
	own := memberOf(pod)
	return !podspec.RunsToCompletion(pod) && slices.ContainsFunc(t.peersOf(pod), func(m *member) bool { return m.node != own.node && m.program == own.program && t.isHealthy(m) })
}

// findGuarded picks the pods that an operator has to let go. It returns the demands that are left.
func (t *trial) findGuarded(demands []*demand) []*demand {
	if t.Presence != Whole || t.Policy.Replace != api.ReplaceFirst {
		return demands
	}
	short := map[*Pod]bool{}
	demands = slices.DeleteFunc(demands, func(d *demand) bool {
		if d.together() <= t.spare(d.budget) || d.yieldsToSurge() {
			return false
		} else if t.isWhole(d) && !t.isOverdrawn(d) && !slices.ContainsFunc(d.pods, func(p *Pod) bool { return !t.mayGuard(p) }) {
			for _, p := range d.pods {
				t.guard(p)
			}
			return true
		}
		for _, p := range d.pods {
			short[p] = true
		}
		return false
	})
	for _, p := range t.Pods {
		if !p.Guarded && !short[p] && p.Operator.AnswersEvictions && podspec.IsReady(p.Spec) && t.mayGuard(p) {
			t.guard(p)
		}
	}
	t.findVolumeUsers()
	return demands
}

// isWhole reports whether d's budget refuses although nothing is wrong with any of its pods.
func (t *trial) isWhole(d *demand) bool {
	return isAtItsBest(d.budget) && !slices.ContainsFunc(t.membersOf(d.budget.Namespace).byBudget[d.budget], func(m *member) bool {
		return m.node != t.node.Name && t.leavers[m.node].down
	})
}

// isOverdrawn reports whether an open budget covers more pods that can run only on this node than it
// allows to be down. Only a storage system's operator is known to change its budgets for that.
func (t *trial) isOverdrawn(d *demand) bool {
	tied := 0
	for _, p := range d.pods {
		tied += one(!graph.ServesVolumes(p.Spec) && !t.departure.FitsNewNode(t.requestFor(p)))
	}
	spare := int(t.spare(d.budget))
	return spare > 0 && tied > spare
}

// mayGuard is false for work that ends by itself, and for a pod that a real eviction would cost its data.
func (t *trial) mayGuard(p *Pod) bool {
	switch {
	case p.Operator.Name == "" || p.Spec.DeletionTimestamp != nil || podspec.IsJob(p.Spec) || podspec.Owner(p.Spec) == "DaemonSet" || podspec.SkipsDrains(p.Spec):
		return false
	case p.Operator.Migrates:
		return p.Fate == api.Moves
	default:
		return survivesEviction(p)
	}
}

// survivesEviction takes what an operator's pod has on the node for scratch, if its data is elsewhere.
func survivesEviction(p *Pod) bool {
	return podspec.WhyHeld(p.Spec, nil) == "" || (p.Operator.Name != "" && (hasClaim(p.Spec) || graph.ServesVolumes(p.Spec)))
}

func hasClaim(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
}

func (t *trial) guard(p *Pod) {
	p.Guarded = true
	p.MayBreakBudget, p.awaited = t.acceptsFor(p, budgetExhausted.ID), t.awaitedServices(p)
	t.evictInDraining(p)
	message := fmt.Sprintf("It is evicted once its operator lets it go, which is up to %s.", p.Operator.Name)
	if podspec.LosesDataWithObject(p.Spec) && !p.Operator.Migrates {
		message += " Its emptyDir volumes go with it, as in a drain."
	}
	t.warn(waitsForOperator, p, message, "Nothing needs doing if \"kubectl drain\" can empty this node.")
}

// evictInDraining decides anew where a pod goes, if it was to keep its object.
func (t *trial) evictInDraining(p *Pod) {
	if p.Drains = true; p.Fate == api.Moves || p.Move.NoMove != "" || p.Move.NoReplacement != "" {
		return
	} else if podspec.IsRemade(p.Spec) && podspec.Owner(p.Spec) != "ReplicaSet" {
		return
	}
	p.Fate, p.why = t.place(p)
}

// findVolumeUsers has the users of volumes leave before a guarded storage server, whose operator
// may be waiting for just that.
func (t *trial) findVolumeUsers() {
	i := slices.IndexFunc(t.Pods, func(p *Pod) bool { return p.Guarded && graph.ServesVolumes(p.Spec) })
	for _, p := range t.Pods {
		if p.Guarded || graph.ServesVolumes(p.Spec) || podspec.IsStatic(p.Spec) || !t.usesSharedStorage(p.Spec) {
			continue
		}
		remade := podspec.Owner(p.Spec) == "ReplicaSet" || podspec.Owner(p.Spec) == "StatefulSet" || podspec.IsSurged(p.Spec) || podspec.IsRemade(p.Spec) ||
			(podspec.CustomOwner(p.Spec) != "" && !podspec.RunsToCompletion(p.Spec))
		p.UsesVolumes = remade && survivesEviction(p) && !podspec.SkipsDrains(p.Spec)
		switch {
		case i < 0:
		case p.UsesVolumes:
			t.evictInDraining(p)
		case !podspec.RunsToCompletion(p.Spec):
			t.warn(waitsForOperator, p, fmt.Sprintf("It has a volume and is not evicted, as %s. %s may be waiting for that volume to leave.", p.why, t.Pods[i].Operator.Name),
				"If the reboot is called off for that reason, delete the pod yourself once the node is cordoned.")
		}
	}
}

func (t *trial) usesSharedStorage(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		if v.PersistentVolumeClaim == nil {
			return false
		}
		volume := volumeOf(t.snapshot, pod.Namespace, v.PersistentVolumeClaim.ClaimName)
		return volume.Local == nil && volume.HostPath == nil
	})
}

// group is the same for the pods between which an operator shifts its work. Each storage
// server may have an object of its own, and still hold copies of the others' data.
func (p *Pod) group() string {
	if p.Operator.Name != "" && graph.ServesVolumes(p.Spec) {
		return "the storage in " + p.Spec.Namespace
	}
	return p.Operator.Name
}

// needsPeers reports whether p's operator has to shift work to its other pods.
func (p *Pod) needsPeers() bool { return p.Guarded || len(p.roles()) > 0 }

// roles names the Services that lose their last endpoint with p, and that its operator looks after.
func (p *Pod) roles() (names []string) {
	for _, s := range p.Move.Services {
		if s.Spared && !s.Elsewhere {
			names = append(names, s.Name)
		}
	}
	return names
}

// Occupy has an operator's pods on other nodes wait for a node that has its turn. It goes by the
// node's decisions, since its pods may be gone by now.
func (view *View) Occupy(node string, decisions map[types.UID]resource.Decision) {
	for _, d := range decisions {
		if d.Group != "" {
			view.occupied[d.Group] = append(view.occupied[d.Group], occupant{node, d.NeedsPeers})
		}
	}
}

type occupant struct {
	node       string
	needsPeers bool
}

// keepOperatorsApart gives an operator one node at a time. With two cordoned at once, it may have
// nowhere to shift its work.
func (t *trial) keepOperatorsApart() {
	for _, p := range t.Pods {
		others := t.occupied[p.group()]
		if i := slices.IndexFunc(others, func(o occupant) bool { return o.node != t.node.Name && (o.needsPeers || p.needsPeers()) }); i >= 0 {
			t.await(fmt.Sprintf("%s: Node %s has the turn, and another pod of %s.", podspec.Key(p.Spec), others[i].node, p.group()))
		} else if !p.needsPeers() {
			continue
		} else if m := t.recovering(t.peersOf(p.Spec), t.node.Name); m != nil {
			t.await(fmt.Sprintf("%s: Its operator needs %s to be back.", podspec.Key(p.Spec), m.name))
		}
	}
}

// awaitedServices names those of a guarded pod's roles that another pod will take up. A Service
// that selects the pod by its name never will be.
func (t *trial) awaitedServices(p *Pod) []string {
	return slices.DeleteFunc(p.roles(), func(name string) bool {
		return slices.Contains(t.namespace(p.Spec.Namespace).services[name].selects, p.Spec.Name)
	})
}

// Unserved names a Service of a drained pod that has no endpoint on another node yet, or is empty.
func (view *View) Unserved(node string, decisions map[types.UID]resource.Decision) string {
	var names []string
	for _, d := range decisions {
		namespace := namespaceOf(d.Workload)
		for _, name := range d.AwaitedServices {
			if s := view.namespace(namespace).services[name]; s != nil && !view.servesElsewhere(s, node) {
				names = append(names, namespace+"/"+name)
			}
		}
	}
	if len(names) == 0 {
		return ""
	}
	return slices.Min(names)
}

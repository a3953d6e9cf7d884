package policy

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/policy/schedule"
)

// decide says where a pod goes, and by which way.
func (t *trial) decide(object *corev1.Pod) *Pod {
	spec, _ := t.Learned(object)
	around := graph.Surroundings{Services: t.servicesOf(spec), Held: whyHeld(t.snapshot, spec, t.nodesWith), Unvetted: t.Presence == AgentAlone}
	budgets := t.namespace(spec.Namespace).budgetsOf(spec)
	operator := operatorOf(spec, budgets)
	if operator.Name != "" && len(around.Services) > 0 && t.Presence == Whole && t.hasStandIn(spec, operator) {
		for i := range around.Services {
			around.Services[i].Spared = true
		}
	}
	if len(budgets) > 0 && podspec.IsReady(spec) { // no budget counts any other as healthy
		around.DisruptionBudget = budgets[0].Name
	}
	if podspec.Owner(spec) == "ReplicaSet" {
		around.OneCopy = whyOneCopy(t.snapshot, spec)
	}
	p := &Pod{Operator: operator, Pod: graph.Pod{
		Spec: spec, Containers: podspec.StrictGraph(spec), Serves: len(around.Services) > 0 || podspec.HasHostPort(spec), Move: graph.Decide(spec, around, t.Policy),
	}}
	p.Fate, p.why = t.fateOf(p)
	p.Move = graph.Decide(spec, p.Move.Surroundings, t.Policy) // now with what its placement has shown
	if p.Move.Eviction == graph.EvictFirst && p.Fate == api.Moves && !podspec.IsSurged(spec) {
		p.noSurge = t.whyNoSurge(spec)
	}
	p.MayInterrupt = t.acceptsFor(p, graph.OutageFinding)
	p.Drains = t.EvictEarly && p.Fate == api.Moves && isOrdinary(spec)
	return p
}

// isOrdinary reports whether the kubelet can stop pod at any time, as well as the agent would.
func isOrdinary(pod *corev1.Pod) bool {
	special := []string{api.HandoverAnnotation, api.StopAfterAnnotation, api.StopBeforeAnnotation}
	return !podspec.RunsToCompletion(pod) && !podspec.ProvidesStorage(pod) && !podspec.ProvidesNetwork(pod) &&
		!slices.ContainsFunc(special, func(key string) bool { return pod.Annotations[key] != "" })
}

// fateOf follows package release for which pods lose their objects, and their owners for
// what comes of that.
func (t *trial) fateOf(p *Pod) (_ api.Fate, why string) {
	switch owner := podspec.Owner(p.Spec); {
	case podspec.IsStatic(p.Spec):
		return api.Stays, "it is a static pod"
	case owner == "DaemonSet":
		return api.Stays, "it belongs to a DaemonSet"
	case t.Presence == Absent && !podspec.RunsToCompletion(p.Spec) && p.Spec.DeletionTimestamp == nil:
		return api.Stays, t.WhyAbsent
	case p.Spec.DeletionTimestamp != nil || podspec.IsSurged(p.Spec): // whatever replaces it has been asked for
		if !t.isHoused(p) {
			t.place(p)
		}
		p.Move.NoMove, p.Move.OneCopy, p.Move.NoReplacement, p.cramped = "", "", "", false
		return api.Moves, p.Move.WhyNotFirst
	case p.Operator.Migrates && t.Presence == Whole:
		return t.fateOfMachine(p)
	case podspec.IsRemade(p.Spec) && podspec.RunsToCompletion(p.Spec):
		return api.Stays, "its operator makes it again"
	case podspec.ResumesInPlace(p.Spec):
		return api.Stays, cmp.Or(p.Move.Held, "its kubelet starts the work again")
	case owner == "Job":
		return t.fateOfJob(p)
	case podspec.RunsToCompletion(p.Spec):
		return api.Lost, "it belongs to no Job, and its restartPolicy is " + string(podspec.RestartPolicy(p.Spec))
	case owner == "":
		return api.Stays, "it has no owner to replace it"
	case owner != "ReplicaSet" && owner != "StatefulSet":
		return api.Stays, "winddown leaves the pods of a " + owner + " where they are"
	case !t.Release:
		return api.Stays, "winddown deletes no pod on this node"
	case owner == "ReplicaSet" && replicaSetOf(t.snapshot, p.Spec).Spec.Template.Spec.NodeName != "":
		p.Move.NoMove = "its template names its node"
		return api.Stays, p.Move.NoMove
	case p.Move.Held != "":
		return api.Stays, p.Move.Held
	case t.EvictEarly && !isOrdinary(p.Spec):
		return api.Stays, "it needs the fence, behind which this node can delete no pod"
	default:
		return t.place(p)
	}
}

// place looks for a node for p's replacement: beside p if that is allowed, or else after it.
func (t *trial) place(p *Pod) (_ api.Fate, why string) {
	request := t.requestFor(p)
	obstacle := t.departure.Place(request)
	if p.needsNode = obstacle != "" && t.autoscalerHelps(p, request); p.needsNode {
		return api.Moves, ""
	} else if p.cramped = obstacle != ""; p.cramped && request.Beside {
		p.Move.OneCopy, request.Beside, request.Surged = "while it runs, "+obstacle, false, false
		obstacle = t.departure.Place(request)
	}
	switch {
	case obstacle == "" && p.cramped:
		return api.Moves, p.Move.OneCopy
	case obstacle == "":
		return api.Moves, p.Move.WhyNotFirst
	case t.Returns || t.takers == one(t.takesPods(t.node.Name)):
		p.Move.NoMove = obstacle
	default: // nothing is gained by keeping it on a node that stays off, and an autoscaler may yet make room
		p.Move.NoReplacement = obstacle
	}
	return api.Stays, obstacle
}

// isHoused reports whether the replacement of a surged or terminating pod has its node, and so needs no more room.
func (t *trial) isHoused(p *Pod) bool {
	surge, housed := podspec.SurgeOf(p.Spec), 0
	for _, m := range t.siblingsOf(p.Spec) {
		if m.node == "" {
			return false
		}
		housed += one(m.comesBack && !m.surged)
	}
	if surge != nil {
		return housed >= surge.Ready
	}
	return podspec.Owner(p.Spec) == "ReplicaSet"
}

func (t *trial) requestFor(p *Pod) schedule.Request {
	request := schedule.Request{Pod: p.Spec, Beside: p.Move.Eviction == graph.EvictFirst || p.Operator.Migrates}
	request.Surged = p.Move.Eviction == graph.EvictFirst && len(p.Move.Last()) > 0
	for _, v := range p.Spec.Spec.Volumes {
		if v.PersistentVolumeClaim == nil {
			continue
		}
		volume := volumeOf(t.snapshot, p.Spec.Namespace, v.PersistentVolumeClaim.ClaimName)
		if volume.NodeAffinity != nil {
			request.Volumes = append(request.Volumes, volume.NodeAffinity.Required)
		}
		if volume.CSI != nil {
			request.Drivers = append(request.Drivers, volume.CSI.Driver)
		}
	}
	return request
}

// fateOfJob takes the pod to be interrupted, and so to be failed as disrupted.
func (t *trial) fateOfJob(p *Pod) (_ api.Fate, why string) {
	if !podspec.Retries(t.snapshot.Job(p.Spec.Namespace, metav1.GetControllerOfNoCopy(p.Spec).Name)) {
		return api.Lost, "its Job has no retry left"
	}
	if fate, why := t.place(p); fate != api.Moves {
		return fate, why
	}
	return api.Moves, "its Job starts the work again"
}

package policy

import (
	"fmt"
	"slices"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// This file is about pods that run to an end, or ask not to be disrupted.

var podLost = api.Rule{
	ID: "pod-lost", Severity: api.Error,
	Summary: "Nothing would start a pod again after the reboot.",
	Detail: "That is so for the pod of a Job that has no retry left, and for any other pod whose restartPolicy is Never, such as a step of a workflow. " +
		"Such a pod is expected to finish, so `winddown reboot` waits for it. Silence the finding if the pod's owner retries, or if no reboot is to wait for a Job.",
}

var doNotDisrupt = api.Rule{
	ID: "do-not-disrupt", Severity: api.Error,
	Summary: "A pod asks not to be disrupted.",
	Detail: "It has `karpenter.sh/do-not-disrupt`, `cluster-autoscaler.kubernetes.io/safe-to-evict` with the value `false` or `on-completion`, or the label `cluster.x-k8s.io/drain: wait-completed`. " +
		"`winddown reboot` waits for such a pod if it runs to an end, or if its annotation names a duration. Otherwise it refuses.",
}

// finishes reports whether p is expected to end by itself.
func (p *Pod) finishes() bool {
	return podspec.RunsToCompletion(p.Spec) && !podspec.IsRemade(p.Spec) && !p.Operator.Migrates && !p.Guarded
}

// protectionOf is zero for a guarded pod, whose operator has the last word.
func (t *trial) protectionOf(p *Pod) podspec.Protection {
	if p.Guarded {
		return podspec.Protection{}
	}
	return podspec.ProtectionOf(p.Spec, t.now)
}

// isAwaited reports whether the shutdown lets p finish.
func (t *trial) isAwaited(p *Pod) bool {
	if !t.AwaitsWork || p.Spec.DeletionTimestamp != nil {
		return false
	} else if wish := t.protectionOf(p); wish.Lapses && !t.acceptsFor(p, doNotDisrupt.ID) {
		return true
	}
	return p.finishes() && podspec.WhyStuck(p.Spec) == "" && !t.acceptsFor(p, podLost.ID)
}

// endsFirst reports whether p will be gone before the fence.
func (t *trial) endsFirst(p *Pod) bool { return t.isAwaited(p) && p.finishes() }

// leaveToFinish has the rest of the verdict take the node as it will be without its work.
func (t *trial) leaveToFinish(demands []*demand) []*demand {
	for _, p := range t.Pods {
		if t.endsFirst(p) {
			p.Move.Services = nil
		}
		if t.isAwaited(p) {
			t.Unfinished = append(t.Unfinished, podspec.Key(p.Spec))
		}
	}
	return slices.DeleteFunc(demands, func(d *demand) bool {
		return !slices.ContainsFunc(d.pods, func(p *Pod) bool { return !t.endsFirst(p) })
	})
}

func (t *trial) findInterruptedWork() {
	for _, p := range t.Pods {
		if t.isAwaited(p) {
			continue
		}
		if wish := t.protectionOf(p); wish.Lapses {
			t.add(doNotDisrupt, p, mayPass, fmt.Sprintf("It asks not to be disrupted yet, with %q.", wish.Mark), "Use \"winddown reboot\", which waits for it. To stop it all the same, annotate it:\n"+silence(doNotDisrupt))
		} else if wish.Mark != "" {
			t.add(doNotDisrupt, p, lasting, fmt.Sprintf("It asks not to be disrupted, with %q, and will not end by itself.", wish.Mark), "If that is not meant for reboots, annotate it:\n"+silence(doNotDisrupt))
		}
		if p.Fate != api.Lost {
			continue
		}
		remedy := "Wait until it has finished, or run it as a Job. To accept the loss, annotate it:\n" + silence(podLost)
		o := mayPass
		if p.Operator.Migrates {
			o, remedy = lasting, "Give it room on another node, and \"evictionStrategy: LiveMigrate\". To have it shut down, annotate it:\n"+silence(podLost)
			if p.cramped && t.anotherReturns(t.node.Name) {
				o = passing
			}
		} else if podspec.IsJob(p.Spec) {
			remedy = "Wait until it has finished, or have its Job run a disrupted pod again:\npodFailurePolicy:\n  rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]"
		}
		t.add(podLost, p, o, "Its work would be lost, as "+p.why+".", remedy)
	}
}

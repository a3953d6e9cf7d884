package check

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/policy/schedule"
)

// fateOf follows package release for which pods lose their objects, and their owners for
// what comes of that.
func (r *reboot) fateOf(ctx context.Context, p *pod, next kube.Replacement) (_ api.Fate, why string) {
	switch owner := podspec.Owner(p.Spec); {
	case podspec.IsStatic(p.Spec):
		return api.Stays, "it is a static pod"
	case owner == "DaemonSet":
		return api.Stays, "it belongs to a DaemonSet"
	case p.Spec.DeletionTimestamp != nil || podspec.IsSurged(p.Spec): // whatever replaces it has been asked for
		return api.Moves, p.Move.WhyNotFirst
	case podspec.ResumesInPlace(p.Spec):
		return api.Stays, cmp.Or(p.Move.Held, "its kubelet starts the work again")
	case owner == "Job":
		return r.fateOfJob(ctx, p)
	case p.Spec.Spec.RestartPolicy != corev1.RestartPolicyAlways:
		return api.Lost, "it belongs to no Job, and its restartPolicy is " + string(p.Spec.Spec.RestartPolicy)
	case owner == "":
		return api.Stays, "it has no owner to replace it"
	case owner != "ReplicaSet" && owner != "StatefulSet":
		return api.Stays, "winddown leaves the pods of a " + owner + " where they are"
	case !r.Release:
		return api.Stays, "winddown deletes no pod on this node"
	case next.Node != "":
		return api.Stays, "its template names its node"
	case p.Move.Held != "":
		return api.Stays, p.Move.Held
	case p.Move.NoMove != "":
		return api.Stays, p.Move.NoMove
	default:
		return r.place(ctx, p)
	}
}

// place looks for a node for p's replacement: beside p if that is allowed, or else after it.
func (r *reboot) place(ctx context.Context, p *pod) (_ api.Fate, why string) {
	request := schedule.Request{Pod: p.Spec, Beside: p.Move.Eviction == graph.EvictFirst}
	for _, v := range p.Spec.Spec.Volumes {
		if v.PersistentVolumeClaim == nil {
			continue
		}
		volume, err := r.VolumeOf(ctx, p.Spec.Namespace, v.PersistentVolumeClaim.ClaimName)
		if r.note(err); kube.IsLocal(volume) {
			return api.Stays, "volume " + v.Name + " has data on this node"
		} else if volume.NodeAffinity != nil {
			request.Volumes = append(request.Volumes, volume.NodeAffinity.Required)
		}
	}
	obstacle, err := r.departure.Place(ctx, request)
	if r.note(err); obstacle != "" && request.Beside {
		why, request.Beside = "while it runs, "+obstacle, false
		obstacle, err = r.departure.Place(ctx, request)
		r.note(err)
	}
	if obstacle != "" {
		return api.Stays, obstacle
	}
	return api.Moves, cmp.Or(why, p.Move.WhyNotFirst)
}

// fateOfJob takes the pod to be interrupted, and so to be failed as disrupted.
func (r *reboot) fateOfJob(ctx context.Context, p *pod) (_ api.Fate, why string) {
	job, err := r.Job(ctx, p.Spec.Namespace, metav1.GetControllerOfNoCopy(p.Spec).Name)
	if r.note(err); !podspec.Retries(job) {
		return api.Lost, "its Job has no retry left"
	}
	if fate, why := r.place(ctx, p); fate != api.Moves {
		return fate, why
	}
	return api.Moves, "its Job starts the work again"
}

var podLost = api.Rule{
	ID: "pod-lost", Severity: api.Error,
	Summary: "Nothing would start a pod again after the reboot.",
	Detail: "That is so for the pod of a Job that has no retry left, and for any other pod whose restartPolicy is Never, such as a step of a workflow. " +
		"Such a pod is expected to finish, so `winddown reboot` waits for it. Silence the finding if the pod's owner retries.",
}

func (r *reboot) findLostPods() {
	for _, p := range r.pods {
		if p.fate != api.Lost {
			continue
		}
		remedy := "Wait until it has finished, or run it as a Job. To accept the loss, annotate it:\n" + silence(podLost)
		if podspec.IsJob(p.Spec) {
			remedy = "Wait until it has finished, or have its Job run a disrupted pod again:\npodFailurePolicy:\n  rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]"
		}
		r.add(podLost, p, true, "Its work would be lost, as "+p.why+".", remedy)
	}
}

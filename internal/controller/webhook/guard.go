// Package webhook is the admission webhook that holds back the delete or eviction of a
// pod until it has handed over, and the eviction of a Deployment's only ready pod until
// its replacement is ready. In every doubt it admits.
//
// It touches that pod's conditions and Events, its own Secret and its webhook's trust.
package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"go.uber.org/zap"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/controller/fleet"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/podspec/handoverspec"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
)

// agentPatience is how long an agent has to take a request up.
const agentPatience = 10 * time.Second

// Cluster is the API server. See [kube.Client].
type Cluster interface {
	handover.Cluster
	Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
}

// Fleet is the cluster as last seen. See [fleet.Fleet].
type Fleet interface {
	NodeIsReady(name string) bool
	HasSibling(pod *corev1.Pod) bool
	Siblings(pod *fleet.PodDigest) []*fleet.PodDigest
}

// Guard serves admission reviews.
type Guard struct {
	Cluster Cluster
	Fleet   Fleet
	// WhyNoSurge is empty for a pod that may be surged.
	WhyNoSurge func(context.Context, *corev1.Pod) (string, error)
	// SurgeTimeout is the controller's. If it is zero, the guard asks for no surge.
	SurgeTimeout time.Duration
	// Observe is told of each verdict on a pod that has a handover or a surge.
	Observe func(verdict string)
	Log     *zap.Logger
}

// Handle is for an [admission.Webhook].
func (g *Guard) Handle(ctx context.Context, request admission.Request) admission.Response {
	objection, err := g.review(ctx, &request.AdmissionRequest)
	if err != nil {
		g.Log.Warn("admitting what cannot be judged", zap.String("pod", request.Namespace+"/"+request.Name), zap.Error(err))
	}
	if objection == "" {
		return admission.Allowed("")
	}
	refusal := admission.Denied(objection)
	refusal.Result.Code, refusal.Result.Reason = http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests // kubectl drain gives up on any other
	return refusal
}

// subject returns the pod that a request would stop, or nil.
func (g *Guard) subject(ctx context.Context, request *admissionv1.AdmissionRequest) (pod *corev1.Pod, dryRun bool, err error) {
	dryRun = request.DryRun != nil && *request.DryRun
	switch {
	case request.Resource.Resource != "pods":
	case request.Operation == admissionv1.Delete:
		err = json.Unmarshal(request.OldObject.Raw, &pod)
	case request.SubResource == "eviction":
		// "kubectl drain --dry-run=server" says so only in the body.
		var eviction policyv1.Eviction
		if err = json.Unmarshal(request.Object.Raw, &eviction); err == nil {
			dryRun = dryRun || (eviction.DeleteOptions != nil && len(eviction.DeleteOptions.DryRun) > 0)
			pod, err = g.Cluster.Pod(ctx, request.Namespace, request.Name)
		}
	}
	return pod, dryRun, err
}

func (g *Guard) review(ctx context.Context, request *admissionv1.AdmissionRequest) (objection string, err error) {
	pod, dryRun, err := g.subject(ctx, request)
	if err != nil || pod == nil {
		return "", err
	}
	// The surge comes first, as it gives the handover a peer. A dry run starts no surge,
	// so to refuse one would keep "kubectl drain --dry-run=server" from ever ending.
	if request.SubResource == "eviction" && !dryRun {
		if objection, err := g.reviewSurge(ctx, pod, request.UserInfo.Username); err != nil {
			g.Log.Warn("going on without a surge", zap.String("pod", podspec.Key(pod)), zap.Error(err))
		} else if objection != "" {
			return objection, nil
		}
	}
	if pod.Annotations[api.HandoverAnnotation] == "" {
		return "", nil
	}
	verdict, timeout := g.judge(pod, request.UserInfo.Username)
	if !dryRun {
		g.Observe(verdict)
		if verdict != begins {
			g.repeat(ctx, pod)
		} else if err := g.ask(ctx, pod, request.UserInfo.Username); err != nil {
			return "", err
		}
	}
	if verdict != begins && verdict != waits {
		return "", nil
	}
	return fmt.Sprintf("%s has to hand over first, which takes at most %s: try again", podspec.Key(pod), timeout), nil
}

// ask has the pod's agent begin its handover.
func (g *Guard) ask(ctx context.Context, pod *corev1.Pod, user string) error {
	message := user + " asked for the pod to stop."
	asked := kube.Condition{Type: podspec.StopRequested, Holds: true, Reason: "Deleting", Message: message}
	if err := g.Cluster.SetCondition(ctx, kube.RefOf(pod), asked); err != nil {
		return err
	}
	_ = g.Cluster.WriteEvent(ctx, kube.Event{Pod: kube.RefOf(pod), Reason: "HandoverRequested", Message: message}) // best effort
	return nil
}

// repeat keeps a request from lapsing, as a disruption budget may keep a drain
// coming back for long. If that fails, the next time will do.
func (g *Guard) repeat(ctx context.Context, pod *corev1.Pod) {
	asked := podspec.Condition(pod, podspec.StopRequested)
	if asked.Status == corev1.ConditionTrue && min(time.Since(asked.LastTransitionTime.Time), time.Since(asked.LastProbeTime.Time)) > time.Minute {
		_ = g.Cluster.SetCondition(ctx, kube.RefOf(pod), kube.Condition{
			Type: asked.Type, Holds: true, Reason: asked.Reason, Message: asked.Message, Since: asked.LastTransitionTime.Time, Repeated: time.Now(),
		})
	}
}

// isOwnRequest reports whether it is the pod's kubelet or winddown that stops it.
func isOwnRequest(pod *corev1.Pod, user string) bool {
	asked := podspec.Condition(pod, podspec.StopRequested)
	return user == "system:node:"+pod.Spec.NodeName || podspec.Condition(pod, corev1.PodReady).Reason == podspec.NodeShutdown ||
		(asked.Reason == podspec.Stopping && time.Since(asked.LastTransitionTime.Time) < handover.Lapse)
}

// The verdicts that refuse. Any other says why the pod may go.
const (
	begins = "handover-begins"
	waits  = "handover-runs"
)

func (g *Guard) judge(pod *corev1.Pod, user string) (verdict string, timeout time.Duration) {
	spec, err := handoverspec.Parse(pod.Annotations[api.HandoverAnnotation], pod)
	done, asked := podspec.Condition(pod, podspec.HandoverDone), podspec.Condition(pod, podspec.StopRequested)
	since, timeout := time.Since(asked.LastTransitionTime.Time), spec.Timeout()
	switch {
	case pod.DeletionTimestamp != nil || podspec.IsFinished(pod):
		verdict = "stopped"
	case err != nil:
		verdict = "invalid"
	case podspec.IsStatic(pod):
		verdict = "mirror" // whose delete stops nothing
	case podspec.Holds(pod, corev1.DisruptionTarget) && podspec.Condition(pod, corev1.DisruptionTarget).Reason == "DeletionByTaintManager":
		verdict = "tainted" // that controller gives up at once, and for good
	case isOwnRequest(pod, user):
		verdict = "own-request"
	case done.Type == "":
		verdict = "no-agent"
	case done.Status != corev1.ConditionFalse:
		verdict = "done"
	case !g.Fleet.NodeIsReady(pod.Spec.NodeName):
		verdict = "node-not-ready"
	case podspec.Owner(pod) != "" && !g.Fleet.HasSibling(pod):
		verdict = "only-replica"
	case asked.Status != corev1.ConditionTrue || time.Now().After(handover.Lapses(spec, asked)):
		verdict = begins
	case since > timeout:
		verdict = "timed-out"
	case since > agentPatience && done.Reason != podspec.InProgress:
		verdict = "no-agent"
	default:
		verdict = waits
	}
	return verdict, timeout
}

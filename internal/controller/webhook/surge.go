package webhook

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/controller/fleet"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// leaderTimeout is how long the leader has to take a request up. It outlasts an election.
const leaderTimeout = 20 * time.Second

// The verdicts on a surge that refuse.
const (
	surgeBegins = "surge-begins"
	surgeRuns   = "surge-runs"
)

// reviewSurge objects to an eviction for as long as a surge can spare the pod's clients.
func (g *Guard) reviewSurge(ctx context.Context, pod *corev1.Pod, user string) (objection string, err error) {
	if g.SurgeTimeout == 0 || isOwnRequest(pod, user) {
		return "", nil
	}
	verdict := g.judgeSurge(fleet.DigestPod(pod))
	if verdict == surgeBegins {
		if why, err := g.WhyNoSurge(ctx, pod); err != nil {
			return "", err
		} else if why != "" {
			verdict = "surge-ruled-out"
		} else if err := g.Cluster.SetCondition(ctx, kube.RefOf(pod), kube.Condition{
			Type: podspec.SurgeRequested, Holds: true, Reason: podspec.SurgeForEviction, Message: user + " asked to evict the pod.",
		}); err != nil {
			return "", err
		}
	}
	if verdict != "" {
		g.Observe(verdict)
	}
	if verdict != surgeBegins && verdict != surgeRuns {
		return "", nil
	}
	return podspec.Key(pod) + " is its Deployment's only ready pod, and its replacement has to be ready first: try again", nil
}

// judgeSurge returns no verdict for a pod that a surge is not for.
func (g *Guard) judgeSurge(pod *fleet.PodDigest) (verdict string) {
	if !pod.Ready || !g.Fleet.NodeIsReady(pod.Node) || (pod.Surge != nil && pod.Surge.ForTurn) {
		return ""
	}
	// A request is remembered for longer than its surge can last, so that a drain gets
	// through after a surge that failed, and does not start the next one.
	request := pod.Request
	if request == nil || (pod.Surge == nil && time.Since(request.Since) > 2*g.SurgeTimeout+leaderTimeout) {
		if pod.Owner != "ReplicaSet" || slices.ContainsFunc(g.Fleet.Siblings(pod), func(other *fleet.PodDigest) bool { return other.Ready && !other.Surging() }) {
			return ""
		}
		return surgeBegins
	}
	switch age := time.Since(request.Since); {
	case !request.Holds:
		return "surge-abandoned"
	case request.Reason == podspec.SurgeReplaced:
		return "surge-done"
	case age > g.SurgeTimeout+leaderTimeout || (pod.Surge == nil && age > leaderTimeout):
		return "surge-timed-out"
	default:
		return surgeRuns
	}
}

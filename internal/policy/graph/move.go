package graph

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// localDelay is how long a load balancer gets to notice that a node has no endpoint left
// for a Service with externalTrafficPolicy: Local, unless an annotation says.
const localDelay = 10 * time.Second

// Surroundings is what the cluster says of a pod, as far as that is known.
type Surroundings struct {
	// Services are those that have it as serving.
	Services []Service
	// DisruptionBudget names its own. It is "?" if budgets cannot be read.
	DisruptionBudget string
	// NoMove says why no other node can take it, and OneCopy why its replacement may not
	// run beside it.
	NoMove, OneCopy string
	// NoReplacement says why it is no use to wait for its replacement.
	NoReplacement string
	// BudgetIsSpent means that it is no use to wait for its disruption budget.
	BudgetIsSpent bool
	// Unvetted means that no controller has said whether its replacement may run beside it.
	Unvetted bool
	// Held says what keeps it on its node. See [podspec.WhyHeld].
	Held string
}

// The findings that a pod can accept, to be stopped as its Service's last or against its budget.
const (
	OutageFinding    = "service-outage"
	ExhaustedFinding = "disruption-budget-exhausted"
)

// GraceCutFinding is about a node's budget, and so does not hold for a pod that leaves before that begins.
const GraceCutFinding = "grace-cut-by-node"

// NoRoom is the usual NoMove.
const NoRoom = "no other node is ready and schedulable"

// UnknownBudget stands for whatever budget may cover a pod.
const UnknownBudget = "?"

// Service is one that sends a pod requests.
type Service struct {
	Name string
	// Elsewhere means that it has a ready endpoint on another node.
	Elsewhere bool
	// Spared means that it is one role or one member of an operator's pods, which has others.
	Spared bool
	// Local means that load balancers send to the nodes that have its endpoints.
	Local bool
	// NotReadyToo means that requests also go to its addresses that are not ready.
	NotReadyToo bool
	// Delay is its annotation, if it has one.
	Delay *time.Duration
}

// negStatus is on a Service that has network endpoint groups on GKE. Those keep an address that is only unready.
const negStatus = "cloud.google.com/neg-status"

// ServiceOf takes what matters from its object.
func ServiceOf(s *corev1.Service) Service {
	return Service{
		Name: s.Name, Local: s.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		NotReadyToo: (s.Spec.PublishNotReadyAddresses && s.Spec.ClusterIP != corev1.ClusterIPNone) || s.Annotations[negStatus] != "", Delay: TrafficDelay(s.Annotations),
	}
}

// Eviction is how a pod asks its disruption budget.
type Eviction int

// The evictions.
const (
	NoEviction Eviction = iota
	// DryRun only asks, since a real eviction would start a second copy or lose data.
	DryRun
	// EvictInWave evicts it as its wave begins. Its owner replaces it once it is gone.
	EvictInWave
	// EvictFirst evicts it behind the fence, so that its replacement starts while it still serves.
	EvictFirst
)

// Move is how a pod leaves its node.
type Move struct {
	Surroundings
	Eviction Eviction
	// WhyNotFirst says, unless it is evicted first, what rules that out.
	WhyNotFirst string
	// AsInDrain means that it is not withdrawn before it stops, since its clients have nowhere
	// else to go. While it is terminating, kube-proxy still sends to it.
	AsInDrain bool
	// Drain is how long it goes on serving for load balancers, once they are told to leave.
	Drain time.Duration
	// Delay, if set, replaces its wave's settle.
	Delay *time.Duration
}

// Last names the Services that need a ready endpoint on another node, and have none.
func (m Move) Last() (names []string) {
	for _, s := range m.Services {
		if !s.Elsewhere && !s.Spared {
			names = append(names, s.Name)
		}
	}
	return names
}

// AwaitsReplacement reports whether some Service depends on the pod until its replacement is ready.
func (m Move) AwaitsReplacement() bool {
	return m.Eviction == EvictFirst && len(m.Last()) > 0 && m.NoReplacement == ""
}

// waits reports whether the pod may be held up before it is withdrawn.
func (m Move) waits() bool {
	return m.AsInDrain || m.Drain > 0 || (m.Eviction != NoEviction && m.DisruptionBudget != "") || (m.Eviction == EvictFirst && len(m.Services) > 0)
}

// whyOneServer says why a pod that serves volumes may have no second copy. It is empty for any other.
func whyOneServer(pod *corev1.Pod) string {
	if !ServesVolumes(pod) || pod.Annotations[api.ReplaceAnnotation] == api.ReplaceFirst {
		return ""
	}
	return "it serves volumes, whose clients must not switch to a second copy"
}

// Decide says how pod leaves its node.
func Decide(pod *corev1.Pod, around Surroundings, policy Policy) Move {
	m, own := Move{Surroundings: around}, TrafficDelay(pod.Annotations)
	for _, s := range around.Services {
		if delay := cmp.Or(own, s.Delay); s.Local && around.NoMove == "" && policy.Replace == api.ReplaceFirst {
			m.Drain = max(m.Drain, *cmp.Or(delay, new(localDelay)))
		} else if delay != nil && (m.Delay == nil || *delay > *m.Delay) {
			m.Delay = delay
		}
	}
	if m.Drain == 0 {
		m.Delay = cmp.Or(own, m.Delay)
	}
	switch {
	case policy.Replace != api.ReplaceFirst:
		return Move{Surroundings: around, Delay: m.Delay, WhyNotFirst: "winddown is set to evict nothing"}
	case podspec.IsStatic(pod):
		m.WhyNotFirst = "it is a static pod"
	case pod.DeletionTimestamp != nil:
		return Move{Surroundings: around, Delay: m.Delay, WhyNotFirst: "the kubelet was stopping it already"}
	case podspec.IsSurged(pod):
		m.Eviction = EvictFirst
	default:
		m.WhyNotFirst = whyNotFirst(pod, around)
		m.Eviction = m.evictionOf(pod)
		last := len(m.Last())
		m.AsInDrain = m.Unvetted && m.isReplaced(pod) && last > 0 && (m.Eviction == EvictInWave || (m.Eviction == DryRun && last == len(m.Services)))
	}
	return m
}

// unvetted is why a pod leaves as in a drain, though nothing in its spec rules a second copy out.
const unvetted = "no controller has said that it may run twice"

func whyNotFirst(pod *corev1.Pod, around Surroundings) string {
	switch owner, wish := podspec.Owner(pod), pod.Annotations[api.ReplaceAnnotation]; {
	case owner == "":
		return "it has no owner to replace it"
	case around.Held != "" && (owner == "ReplicaSet" || owner == "StatefulSet"):
		return around.Held
	case owner != "ReplicaSet":
		return "its " + owner + " replaces it only once it is gone"
	case wish == api.ReplaceAfter:
		return "it has " + api.ReplaceAnnotation + ": after"
	case !around.Unvetted || wish == api.ReplaceFirst:
		return cmp.Or(whyOneServer(pod), around.NoMove, around.OneCopy)
	case podspec.HasPersistentVolume(pod):
		return cmp.Or(whyOneServer(pod), "only one node may be able to mount its volume")
	default:
		return cmp.Or(whyOneServer(pod), unvetted)
	}
}

// isReplaced reports whether pod loses its object, so that its owner makes another.
func (m Move) isReplaced(pod *corev1.Pod) bool {
	owner := podspec.Owner(pod)
	return (owner == "ReplicaSet" || owner == "StatefulSet") && m.Held == "" && m.NoMove == ""
}

func (m Move) evictionOf(pod *corev1.Pod) Eviction {
	switch owner := podspec.Owner(pod); {
	case m.WhyNotFirst == "":
		return EvictFirst
	case m.WhyNotFirst == unvetted, owner == "StatefulSet" && m.DisruptionBudget != "" && m.isReplaced(pod):
		return EvictInWave
	case owner == "DaemonSet" && m.Drain > 0 && !podspec.LosesDataWithObject(pod): // only a terminating pod fails the health check and still serves
		return EvictInWave
	case m.DisruptionBudget != "":
		return DryRun
	default:
		return NoEviction
	}
}

package fleet

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// PodDigest is what a sweep or a surge needs to know of a pod.
type PodDigest struct {
	metav1.ObjectMeta
	Node  string
	Phase corev1.PodPhase
	// Owner is a kind, and Workload is the same for the pods of one workload.
	Owner, Workload    string
	Static, AwaitsGate bool
	// Agent means that it is winddown's own, which no receipt names.
	Agent bool
	// Runs means that a container does, by the kubelet's last word.
	Runs bool
	// Debris means that the kubelet's node shutdown ended it, and it is no Job's.
	Debris   bool
	UndoOwed bool
	// Ready is false for a terminating pod. Starting means that it may yet turn ready,
	// and Stuck is the reason why it will not.
	Ready, Starting bool
	Stuck           string
	// Request is nil if no surge was ever asked for, and Surge unless one is under way.
	Request *SurgeRequest
	Surge   *podspec.Surge
}

// Ref names the pod.
func (p *PodDigest) Ref() kube.Ref { return kube.Ref{Namespace: p.Namespace, Name: p.Name, UID: p.UID} }

// DigestPod takes a whole pod, or one of the fleet's.
func DigestPod(pod *corev1.Pod) *PodDigest {
	d := &PodDigest{
		ObjectMeta: pod.ObjectMeta, Node: pod.Spec.NodeName, Phase: pod.Status.Phase,
		Owner: podspec.Owner(pod), Workload: podspec.Workload(pod), Static: podspec.IsStatic(pod), AwaitsGate: podspec.AwaitsGate(pod),
		Agent: isAgent(pod), Debris: isDebris(pod),
		Runs: pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
			func(s corev1.ContainerStatus) bool { return s.State.Running != nil && !podspec.IsFinished(pod) }),
		UndoOwed: podspec.Holds(pod, podspec.UndoOwed), Request: surgeRequestOf(pod), Surge: podspec.SurgeOf(pod),
	}
	if pod.DeletionTimestamp == nil && !podspec.IsFinished(pod) {
		if d.Ready = podspec.IsReady(pod); !d.Ready {
			d.Stuck = podspec.WhyStuck(pod)
			d.Starting = d.Stuck == ""
		}
	}
	return d
}

func isAgent(pod *corev1.Pod) bool {
	return podspec.Owner(pod) == "DaemonSet" && pod.Labels["app.kubernetes.io/name"] == "winddown" && !podspec.HasPersistentVolume(pod)
}

func isDebris(pod *corev1.Pod) bool {
	const ended = "imminent node shutdown"
	return podspec.IsFinished(pod) && !podspec.RunsToCompletion(pod) && !podspec.IsStatic(pod) &&
		(pod.Status.Reason == "NodeShutdown" || strings.Contains(pod.Status.Message, ended) || strings.Contains(podspec.Condition(pod, corev1.DisruptionTarget).Message, ended))
}

// SurgeRequest is a pod's condition [podspec.SurgeRequested].
type SurgeRequest struct {
	Holds  bool
	Reason string
	Since  time.Time
}

func surgeRequestOf(pod *corev1.Pod) *SurgeRequest {
	c := podspec.Condition(pod, podspec.SurgeRequested)
	if c.Type == "" {
		return nil
	}
	return &SurgeRequest{c.Status == corev1.ConditionTrue, c.Reason, c.LastTransitionTime.Time}
}

// Surging reports whether a surge of the pod is asked for or under way.
func (p *PodDigest) Surging() bool {
	return p.DeletionTimestamp == nil && (p.Surge != nil || (p.Request != nil && p.Request.Holds))
}

// NodeDigest is what a sweep needs to know of a Node.
type NodeDigest struct {
	metav1.ObjectMeta
	Ready bool
	// Receipt is nil if there is none, or it is void.
	Receipt *nodespec.Receipt
	// OutOfService is an administrator's taint, and Tainted is winddown's.
	OutOfService, Tainted bool
}

// DigestNode takes a receipt for void if it is of another boot than the kubelet
// last reported, or if the kubelet has reported since. Both times are by the
// node's own clock.
func DigestNode(node *corev1.Node) *NodeDigest {
	d := &NodeDigest{ObjectMeta: node.ObjectMeta, Ready: nodespec.IsReady(node)}
	var receipt nodespec.Receipt
	if json.Unmarshal([]byte(node.Annotations[api.ReceiptAnnotation]), &receipt) == nil && receipt.BootID != "" && receipt.BootID == node.Status.NodeInfo.BootID &&
		!slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.LastHeartbeatTime.After(receipt.Time)
		}) {
		d.Receipt = &receipt
	}
	for _, t := range node.Spec.Taints {
		if t.Key == corev1.TaintNodeOutOfService {
			d.Tainted, d.OutOfService = d.Tainted || t.Value == api.Manager, d.OutOfService || t.Value != api.Manager
		}
	}
	return d
}

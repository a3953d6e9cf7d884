package kube

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// taintValue marks an out-of-service taint as winddown's.
const taintValue = "winddown"

// PodDigest is what the controller needs of a pod. Nobody modifies one.
type PodDigest struct {
	metav1.TypeMeta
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
	Surge   *Surge
}

// Ref names the pod.
func (p *PodDigest) Ref() Ref { return Ref{p.Namespace, p.Name, p.UID} }

// DeepCopyObject lets an informer hold it.
func (p *PodDigest) DeepCopyObject() runtime.Object { return new(*p) }

func digestMeta(m metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion, CreationTimestamp: m.CreationTimestamp,
		DeletionTimestamp: m.DeletionTimestamp, DeletionGracePeriodSeconds: m.DeletionGracePeriodSeconds,
	}
}

// DigestPod keeps nothing of pod alive but strings and times.
func DigestPod(pod *corev1.Pod) *PodDigest {
	const ended = "imminent node shutdown"
	byShutdown := pod.Status.Reason == "NodeShutdown" || strings.Contains(pod.Status.Message, ended) ||
		strings.Contains(podspec.Condition(pod, corev1.DisruptionTarget).Message, ended)
	d := &PodDigest{
		ObjectMeta: digestMeta(pod.ObjectMeta), Node: pod.Spec.NodeName, Phase: pod.Status.Phase,
		Owner: podspec.Owner(pod), Workload: podspec.Workload(pod), Static: podspec.IsStatic(pod), AwaitsGate: podspec.AwaitsGate(pod),
		Agent:  podspec.Owner(pod) == "DaemonSet" && pod.Labels["app.kubernetes.io/name"] == "winddown" && !podspec.HasPersistentVolume(pod),
		Debris: byShutdown && podspec.IsFinished(pod) && !podspec.RunsToCompletion(pod) && !podspec.IsStatic(pod),
		Runs: pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
			func(s corev1.ContainerStatus) bool { return s.State.Running != nil && !podspec.IsFinished(pod) }),
		UndoOwed: podspec.Holds(pod, podspec.UndoOwed), Request: surgeRequestOf(pod), Surge: surgeOf(pod),
	}
	if pod.DeletionTimestamp == nil && !podspec.IsFinished(pod) {
		if d.Ready = podspec.IsReady(pod); !d.Ready {
			d.Stuck = whyNotStarting(pod)
			d.Starting = d.Stuck == ""
		}
	}
	if d.Surge != nil { // it has lost its owner, and is one of the workload all the same
		d.Workload = d.Surge.Workload
	}
	return d
}

func whyNotStarting(pod *corev1.Pod) string {
	// A nominated pod only waits for those that it has preempted.
	if podspec.Condition(pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable && pod.Status.NominatedNodeName == "" {
		return corev1.PodReasonUnschedulable
	}
	failures := []string{"CrashLoopBackOff", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"}
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if s.State.Waiting != nil && slices.Contains(failures, s.State.Waiting.Reason) {
			return s.State.Waiting.Reason
		}
	}
	return ""
}

// Surging reports whether a surge of the pod is asked for or under way.
func (p *PodDigest) Surging() bool {
	return p.DeletionTimestamp == nil && (p.Surge != nil || (p.Request != nil && p.Request.Holds))
}

// NodeDigest is what the controller needs of a Node. Nobody modifies one.
type NodeDigest struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	Ready bool
	// Receipt is nil if there is none, or it is void.
	Receipt *Receipt
	// OutOfService is an operator's taint, and Tainted is winddown's.
	OutOfService, Tainted bool
}

// DeepCopyObject lets an informer hold it.
func (n *NodeDigest) DeepCopyObject() runtime.Object { return new(*n) }

// DigestNode takes a receipt for void if it is of another boot than the kubelet
// last reported, or if the kubelet has reported since. Both times are by the
// node's own clock.
func DigestNode(node *corev1.Node) *NodeDigest {
	d := &NodeDigest{ObjectMeta: digestMeta(node.ObjectMeta), Ready: IsReady(node)}
	var receipt Receipt
	if json.Unmarshal([]byte(node.Annotations[api.ReceiptAnnotation]), &receipt) == nil && receipt.BootID != "" && receipt.BootID == node.Status.NodeInfo.BootID &&
		!slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.LastHeartbeatTime.After(receipt.Time)
		}) {
		d.Receipt = &receipt
	}
	for _, t := range node.Spec.Taints {
		if t.Key == corev1.TaintNodeOutOfService {
			d.Tainted, d.OutOfService = d.Tainted || t.Value == taintValue, d.OutOfService || t.Value != taintValue
		}
	}
	return d
}

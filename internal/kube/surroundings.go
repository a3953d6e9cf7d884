package kube

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// The calls in this file read what lies around a node's pods, during a shutdown. All but
// those for Services and claims need the optional role.

// ErrNoRole matches the refusal of such a call.
var ErrNoRole = errors.New("the optional role")

// An answer stands for this long.
const (
	fresh  = 200 * time.Millisecond
	recent = time.Second
)

// nodePage is how many schedulable nodes are looked at. If none of so many is
// ready, the cluster is in no state to take pods over.
const nodePage = 50

type answers struct {
	nodes    shared[OtherNodes]
	services shared[[]corev1.Service]
	slices   shared[*discoveryv1.EndpointSliceList]
	budgets  shared[[]policyv1.PodDisruptionBudget]
	siblings shared[[]corev1.Pod]
	oneCopy  shared[string]
}

// OtherNodes says whether any other node is ready and not cordoned, and whether one of
// those is open to workloads.
type OtherNodes struct{ StayUp, TakePods bool }

// Add counts a node in.
func (o *OtherNodes) Add(node *corev1.Node) {
	o.StayUp, o.TakePods = o.StayUp || IsUp(node), o.TakePods || TakesPods(node)
}

// IsUp reports whether node is ready and not cordoned.
func IsUp(node *corev1.Node) bool { return !node.Spec.Unschedulable && IsReady(node) }

// TakesPods reports whether node is up, and not kept for the control plane.
func TakesPods(node *corev1.Node) bool {
	return IsUp(node) && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == "node-role.kubernetes.io/control-plane" && t.Effect != corev1.TaintEffectPreferNoSchedule
	})
}

// OtherNodes looks at the cluster's.
func (c *Client) OtherNodes(ctx context.Context) (OtherNodes, error) {
	return c.answers.nodes.get(ctx, c, "", recent, "Nodes", func(ctx context.Context, a *connection) (others OtherNodes, _ error) {
		list, err := a.nodes().List(ctx, metav1.ListOptions{FieldSelector: "spec.unschedulable=false,metadata.name!=" + a.node, Limit: nodePage})
		for i := range list.Items {
			others.Add(&list.Items[i])
		}
		return others, err
	})
}

// Services returns those of a namespace.
func (c *Client) Services(ctx context.Context, namespace string) ([]corev1.Service, error) {
	return c.answers.services.get(ctx, c, namespace, recent, "Services", func(ctx context.Context, a *connection) ([]corev1.Service, error) {
		list, err := a.services(namespace).List(ctx, metav1.ListOptions{})
		return list.Items, err
	})
}

func (c *Client) endpointSlices(ctx context.Context, namespace string) (*discoveryv1.EndpointSliceList, error) {
	return c.answers.slices.get(ctx, c, namespace, fresh, "EndpointSlices", func(ctx context.Context, a *connection) (*discoveryv1.EndpointSliceList, error) {
		return a.endpointSlices(namespace).List(ctx, metav1.ListOptions{})
	})
}

// EndpointSlices returns those of a namespace.
func (c *Client) EndpointSlices(ctx context.Context, namespace string) ([]discoveryv1.EndpointSlice, error) {
	list, err := c.endpointSlices(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// ServedElsewhere reports whether a Service has a ready address on another node. It goes by
// the Endpoints object, which a kubelet may read.
func (c *Client) ServedElsewhere(ctx context.Context, namespace, service string) (served bool, err error) {
	err = c.retry(ctx, func(ctx context.Context, a *connection) error {
		endpoints, err := a.endpoints(namespace).Get(ctx, service)
		for _, subset := range endpoints.Subsets {
			served = served || slices.ContainsFunc(subset.Addresses, func(e corev1.EndpointAddress) bool { return ptr.Deref(e.NodeName, "") != a.node })
		}
		return err
	})
	return served, err
}

// Job returns the one of that name.
func (c *Client) Job(ctx context.Context, namespace, name string) (job *batchv1.Job, err error) {
	err = c.retry(ctx, func(ctx context.Context, a *connection) (err error) {
		job, err = a.jobs(namespace).Get(ctx, name)
		return err
	})
	return job, err
}

// Budgets returns the disruption budgets of a namespace.
func (c *Client) Budgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error) {
	return c.answers.budgets.get(ctx, c, namespace, fresh, "disruption budgets", func(ctx context.Context, a *connection) ([]policyv1.PodDisruptionBudget, error) {
		list, err := a.budgets(namespace).List(ctx, metav1.ListOptions{})
		return list.Items, err
	})
}

// Siblings returns the pods of pod's workload. It finds them by the labels that they share.
func (c *Client) Siblings(ctx context.Context, pod *corev1.Pod) ([]corev1.Pod, error) {
	common := maps.Clone(pod.Labels)
	for _, own := range []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, appsv1.StatefulSetRevisionLabel, corev1.LabelTopologyZone, corev1.LabelTopologyRegion} {
		delete(common, own)
	}
	selector := labels.SelectorFromValidatedSet(common).String()
	return c.answers.siblings.get(ctx, c, pod.Namespace+" "+selector, recent, "pods", func(ctx context.Context, a *connection) ([]corev1.Pod, error) {
		list, err := a.pods(pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		return list.Items, err
	})
}

// WhyOneCopy says why the replacement of a ReplicaSet's pod may not run beside it, or is empty.
func (c *Client) WhyOneCopy(ctx context.Context, pod *corev1.Pod) (string, error) {
	owner := metav1.GetControllerOf(pod)
	return c.answers.oneCopy.get(ctx, c, string(owner.UID), recent, "Deployments", func(ctx context.Context, a *connection) (string, error) {
		var around surroundings
		err := around.read(ctx, &View{server: a.server}, pod, owner.Name)
		return around.whyOneCopy(pod), err
	})
}

// ClaimIsLocal reports whether a claim's volume is tied to this node.
func (c *Client) ClaimIsLocal(ctx context.Context, namespace, name string) (local bool, err error) {
	err = c.retry(ctx, func(ctx context.Context, a *connection) error {
		claim, err := a.claims(namespace).Get(ctx, name)
		if err != nil {
			return err
		}
		volume, err := a.volumes().Get(ctx, claim.Spec.VolumeName)
		local = err == nil && IsLocal(volume.Spec)
		return err
	})
	return local, err
}

// IsLocal knows a CSI driver for local disks by an affinity narrower than a zone.
func IsLocal(v corev1.PersistentVolumeSpec) bool {
	if v.Local != nil || v.HostPath != nil {
		return true
	}
	if v.NodeAffinity == nil || v.NodeAffinity.Required == nil {
		return false
	}
	return slices.ContainsFunc(v.NodeAffinity.Required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(r corev1.NodeSelectorRequirement) bool {
			return !strings.HasSuffix(r.Key, "zone") && !strings.HasSuffix(r.Key, "region")
		})
	})
}

package kube

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// nodePage is how many schedulable nodes are looked at. If none of so many is
// ready, the cluster is in no state to take pods over.
const nodePage = 50

// OtherNodeReady returns nil if another node is ready and schedulable. It needs
// the optional role. A wave asks for each of its pods, so an answer stands for a second.
func (c *Client) OtherNodeReady(ctx context.Context) error {
	last := &c.otherNode
	last.Lock()
	defer last.Unlock()
	if time.Since(last.at) > time.Second {
		last.err = c.findOtherNode(ctx)
		last.at = time.Now()
	}
	return last.err
}

// answer is what the API server last said to a question.
type answer struct {
	sync.Mutex
	at  time.Time
	err error
}

func (c *Client) findOtherNode(ctx context.Context) error {
	var found bool
	err := c.retry(ctx, func(ctx context.Context, a *api) error {
		list, err := a.nodes().List(ctx, metav1.ListOptions{FieldSelector: "spec.unschedulable=false,metadata.name!=" + a.node, Limit: nodePage})
		found = err == nil && slices.ContainsFunc(list.Items, takesPods)
		return err
	})
	switch {
	case apierrors.IsForbidden(err):
		return errors.New("seeing other nodes takes the optional role")
	case err == nil && !found:
		return errors.New("no other node is ready and schedulable")
	default:
		return err
	}
}

// takesPods does not count a control-plane node that is closed to workloads.
func takesPods(node corev1.Node) bool {
	return isReady(node) && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == "node-role.kubernetes.io/control-plane" && t.Effect != corev1.TaintEffectPreferNoSchedule
	})
}

// ClaimIsLocal reports whether a claim's volume is tied to this node.
func (c *Client) ClaimIsLocal(ctx context.Context, namespace, name string) (local bool, err error) {
	err = c.retry(ctx, func(ctx context.Context, a *api) error {
		claim, err := resourceAt[corev1.PersistentVolumeClaim, corev1.PersistentVolumeClaimList](a.server, "api/v1", namespace, "persistentvolumeclaims").Get(ctx, name)
		if err != nil {
			return err
		}
		volume, err := resourceAt[corev1.PersistentVolume, corev1.PersistentVolumeList](a.server, "api/v1", "", "persistentvolumes").Get(ctx, claim.Spec.VolumeName)
		local = err == nil && isLocal(volume.Spec)
		return err
	})
	return local, err
}

// isLocal knows a CSI driver for local disks by an affinity narrower than a zone.
func isLocal(v corev1.PersistentVolumeSpec) bool {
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

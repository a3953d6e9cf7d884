package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// The calls in this file are the controller's, and need its role.

const templateHash = appsv1.DefaultDeploymentUniqueLabelKey

// Surge is the value of [api.SurgedAnnotation]: all that a controller needs to
// finish or undo a surge that another one began.
type Surge struct {
	Hash          string    `json:"podTemplateHash"`
	ReplicaSet    string    `json:"replicaSet"`
	ReplicaSetUID types.UID `json:"replicaSetUID"`
	Workload      string    `json:"workload"`
	// Ready is how many ready pods the workload has to have without this one.
	Ready int       `json:"ready"`
	Since time.Time `json:"since"`
}

func surgeOf(pod *corev1.Pod) *Surge {
	if !podspec.IsSurged(pod) {
		return nil
	}
	var s Surge
	if json.Unmarshal([]byte(pod.Annotations[api.SurgedAnnotation]), &s) != nil || s.Hash == "" || s.ReplicaSet == "" || s.ReplicaSetUID == "" {
		return nil
	}
	return &s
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

// NoSurgeError says why a pod must not be surged.
type NoSurgeError string

func (e NoSurgeError) Error() string { return string(e) }

// PlanSurge returns the record for a surge of pod, with Ready at its ReplicaSet's size,
// or a [NoSurgeError]. It changes nothing.
func (c *Client) PlanSurge(ctx context.Context, pod *corev1.Pod) (Surge, error) {
	owner := metav1.GetControllerOf(pod)
	switch {
	case pod.Annotations[api.ReplaceAnnotation] == api.ReplaceAfter:
		return Surge{}, NoSurgeError("it has " + api.ReplaceAnnotation + ": " + api.ReplaceAfter)
	case !isApps(owner, "ReplicaSet"):
		return Surge{}, errNoDeployment
	}
	if why := cmp.Or(graph.WhyOneServer(pod), podspec.WhyHeld(pod, nil)); why != "" {
		return Surge{}, NoSurgeError(why)
	}
	var around surroundings
	err := c.call(ctx, func(ctx context.Context, a *connection) error {
		services, err := a.services(pod.Namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		around.services = services.Items
		return cmp.Or(err, unlessGone(around.read(ctx, &View{server: a.server}, pod, owner.Name)))
	})
	if err != nil {
		return Surge{}, err
	} else if err := around.allowSurge(pod); err != nil {
		return Surge{}, err
	}
	return Surge{
		Hash: pod.Labels[templateHash], ReplicaSet: owner.Name, ReplicaSetUID: owner.UID, Workload: podspec.Workload(pod),
		Ready: int(ptr.Deref(around.set.Spec.Replicas, 1)), Since: time.Now().UTC(),
	}, nil
}

const errNoDeployment = NoSurgeError("it is not a Deployment's")

func isApps(owner *metav1.OwnerReference, kind string) bool {
	return owner != nil && owner.Kind == kind && owner.APIVersion == appsv1.SchemeGroupVersion.String()
}

// surroundings are the objects that decide whether a pod may be surged. One that
// does not exist is left empty, as are those that would be read after it.
type surroundings struct {
	set        appsv1.ReplicaSet
	deployment appsv1.Deployment
	// unknownOwner is the kind of any other owner of set, whose strategy cannot be read.
	unknownOwner string
	services     []corev1.Service
	claims       map[string][]corev1.PersistentVolumeAccessMode
}

func (r *surroundings) read(ctx context.Context, view *View, pod *corev1.Pod, setName string) error {
	set, err := getFrom(ctx, view.sets, setName, view.server.replicaSets(pod.Namespace))
	if err != nil {
		return err
	}
	r.set, r.claims = *set, map[string][]corev1.PersistentVolumeAccessMode{}
	if owner := metav1.GetControllerOf(set); isApps(owner, "Deployment") {
		deployment, err := getFrom(ctx, view.deployments, owner.Name, view.server.deployments(pod.Namespace))
		if err != nil {
			return err
		}
		r.deployment = *deployment
	} else if owner != nil {
		r.unknownOwner = owner.Kind
	}
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			claim, err := getFrom(ctx, view.claims, v.PersistentVolumeClaim.ClaimName, view.server.claims(pod.Namespace))
			if err != nil {
				return err
			}
			r.claims[claim.Name] = claim.Spec.AccessModes
		}
	}
	return nil
}

func (r *surroundings) allowSurge(pod *corev1.Pod) error {
	switch {
	case r.deployment.UID == "" || r.set.UID != metav1.GetControllerOf(pod).UID || r.set.Spec.Selector.MatchLabels[templateHash] == "":
		return errNoDeployment
	case r.set.DeletionTimestamp != nil || ptr.Deref(r.set.Spec.Replicas, 1) == 0:
		return NoSurgeError("its ReplicaSet would not replace it")
	case r.whyOneCopy(pod) != "":
		return NoSurgeError(r.whyOneCopy(pod))
	}
	for _, service := range r.services {
		if service.Spec.Selector[templateHash] != "" && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			return NoSurgeError(fmt.Sprintf("Service %s selects it by %s", service.Name, templateHash))
		}
	}
	return nil
}

func (r *surroundings) whyOneCopy(pod *corev1.Pod) string {
	if r.unknownOwner != "" && pod.Annotations[api.ReplaceAnnotation] != api.ReplaceFirst {
		return "it is not known whether its " + r.unknownOwner + " allows an extra pod"
	}
	return WhyOneCopy(pod, r.deployment.Spec.Strategy, r.claims)
}

// WhyOneCopy says why pod's replacement may not run beside it, or is empty. claims has
// the access modes of its claims, by name.
func WhyOneCopy(pod *corev1.Pod, strategy appsv1.DeploymentStrategy, claims map[string][]corev1.PersistentVolumeAccessMode) string {
	if pod.Annotations[api.ReplaceAnnotation] != api.ReplaceFirst && !strategySurges(strategy) {
		return "its Deployment's strategy allows no extra pod"
	}
	for _, v := range pod.Spec.Volumes {
		exclusive := v.ISCSI != nil || v.FC != nil || v.RBD != nil || v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil ||
			v.AzureDisk != nil || v.Cinder != nil || v.VsphereVolume != nil
		if claim := v.PersistentVolumeClaim; claim != nil {
			modes := claims[claim.ClaimName]
			readers := slices.Contains(modes, corev1.ReadOnlyMany) && (claim.ReadOnly || len(modes) == 1)
			exclusive = !readers && !slices.Contains(modes, corev1.ReadWriteMany)
		}
		if exclusive {
			return fmt.Sprintf("only one node may mount its volume %q", v.Name)
		}
	}
	return ""
}

func strategySurges(s appsv1.DeploymentStrategy) bool {
	if s.RollingUpdate == nil || s.RollingUpdate.MaxSurge == nil {
		return s.Type != appsv1.RecreateDeploymentStrategyType
	}
	extra, err := intstr.GetScaledValueFromIntOrPercent(s.RollingUpdate.MaxSurge, 1, true)
	return err == nil && extra > 0
}

// BeginSurge has a pod's ReplicaSet let go of it and make another, unless the pod
// has changed since that version.
func (c *Client) BeginSurge(ctx context.Context, pod Ref, version string, s Surge) error {
	return c.patchSurge(ctx, pod, version, nil, new(string(encode(s))), nil)
}

// UndoSurge gives a pod back to its ReplicaSet, unless the pod has changed since it
// was seen. It sets the owner and does not wait for an adoption, so that the garbage
// collector deletes the pod if the ReplicaSet has gone.
func (c *Client) UndoSurge(ctx context.Context, pod *PodDigest) error {
	s := pod.Surge
	var owners []metav1.OwnerReference
	if pod.Owner == "" { // a pod can have only one controller
		owners = append(owners, metav1.OwnerReference{
			APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "ReplicaSet", Name: s.ReplicaSet, UID: s.ReplicaSetUID, Controller: new(true),
		})
	}
	return unlessGone(c.patchSurge(ctx, pod.Ref(), pod.ResourceVersion, &s.Hash, nil, owners))
}

// patchSurge removes the label or the annotation whose value is nil, and adds owners.
func (c *Client) patchSurge(ctx context.Context, pod Ref, version string, hash, record *string, owners []metav1.OwnerReference) error {
	type metadata struct {
		UID             types.UID               `json:"uid"`
		ResourceVersion string                  `json:"resourceVersion"`
		Labels          map[string]*string      `json:"labels"`
		Annotations     map[string]*string      `json:"annotations"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences,omitempty"`
	}
	patch := encode(map[string]metadata{"metadata": {
		pod.UID, version, map[string]*string{templateHash: hash}, map[string]*string{api.SurgedAnnotation: record}, owners,
	}})
	return c.call(ctx, func(ctx context.Context, a *connection) error {
		return a.pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch)
	})
}

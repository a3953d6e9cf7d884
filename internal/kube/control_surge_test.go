package kube

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
)

func TestWhatRulesASurgeOut(t *testing.T) {
	type change func(*surroundings, *corev1.Pod)
	maxSurge := func(value intstr.IntOrString) change {
		return func(r *surroundings, _ *corev1.Pod) {
			r.deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: &value}
		}
	}
	recreate := func(replace string) change {
		return func(r *surroundings, pod *corev1.Pod) {
			r.deployment.Spec.Strategy.Type, pod.Annotations = appsv1.RecreateDeploymentStrategyType, map[string]string{api.ReplaceAnnotation: replace}
		}
	}
	claim := func(modes ...corev1.PersistentVolumeAccessMode) change {
		return func(r *surroundings, pod *corev1.Pod) {
			r.claims = map[string][]corev1.PersistentVolumeAccessMode{"data": modes}
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
		}
	}
	service := func(hash string) change {
		return func(r *surroundings, _ *corev1.Pod) {
			r.services = []corev1.Service{{Spec: corev1.ServiceSpec{Selector: map[string]string{templateHash: hash}}}}
		}
	}
	for name, tt := range map[string]struct {
		change change
		why    string
	}{
		"maxSurge 1%":            {maxSurge(intstr.FromString("1%")), ""},
		"maxSurge 0%":            {maxSurge(intstr.FromString("0%")), "strategy"},
		"maxSurge 0":             {maxSurge(intstr.FromInt32(0)), "strategy"},
		"Recreate":               {recreate(""), "strategy"},
		"Recreate, overridden":   {recreate(api.ReplaceFirst), ""},
		"a shared claim":         {claim(corev1.ReadWriteMany), ""},
		"a read-only claim":      {claim(corev1.ReadOnlyMany), ""},
		"a claim of one node":    {claim(corev1.ReadWriteOnce), "only one node"},
		"one writer":             {claim(corev1.ReadWriteOnce, corev1.ReadOnlyMany), "only one node"},
		"a missing claim":        {claim(), "only one node"},
		"a Service on its hash":  {service("h"), "selects it"},
		"a Service on another's": {service("other"), ""},
		"no Deployment":          {func(r *surroundings, _ *corev1.Pod) { *r = surroundings{} }, "not a Deployment's"},
		"a recreated ReplicaSet": {func(r *surroundings, _ *corev1.Pod) { r.set.UID = "other" }, "not a Deployment's"},
		"scaled to zero":         {func(r *surroundings, _ *corev1.Pod) { r.set.Spec.Replicas = new(int32(0)) }, "would not replace"},
	} {
		var r surroundings
		hash := map[string]string{templateHash: "h"}
		r.deployment.UID, r.set.UID, r.set.Spec.Selector = "deployment", "set", &metav1.LabelSelector{MatchLabels: hash}
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: hash, OwnerReferences: []metav1.OwnerReference{{UID: "set", Controller: new(true)}}}}
		tt.change(&r, pod)
		if err := r.allowSurge(pod); tt.why == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, tt.why, name)
		}
	}
}

func TestNoPodIsSurgedThatAShutdownWouldKeepSingle(t *testing.T) {
	for why, spec := range map[string]corev1.PodSpec{
		"it serves volumes":     {Containers: []corev1.Container{{Name: "nfs-server"}}},
		"has data on this node": {Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}},
	} {
		owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Controller: new(true)}
		_, err := Offline().PlanSurge(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{owner}}, Spec: spec})
		ruledOut, _ := errors.AsType[NoSurgeError](err)
		assert.Contains(t, ruledOut.Error(), why)
	}
}

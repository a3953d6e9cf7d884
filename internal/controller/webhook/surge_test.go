package webhook

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/controller/fleet"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
)

func (s *scene) Siblings(*fleet.PodDigest) []*fleet.PodDigest { return s.siblings }

func (s *scene) whyNoSurge(context.Context, *corev1.Pod) (string, error) {
	return s.ruledOut, s.unread
}

func requested(status corev1.ConditionStatus, reason string, ago time.Duration, surged bool) func(*scene) {
	return func(s *scene) {
		s.pod.Status.Conditions = append(s.pod.Status.Conditions,
			corev1.PodCondition{Type: podspec.SurgeRequested, Status: status, Reason: reason, LastTransitionTime: metav1.NewTime(time.Now().Add(-ago))})
		if surged {
			s.pod.OwnerReferences = nil
			s.pod.Annotations[api.SurgedAnnotation] = `{"podTemplateHash": "h", "replicaSet": "web-h", "replicaSetUID": "set"}`
		}
	}
}

func TestReviewOfADeploymentsOnlyReadyPod(t *testing.T) {
	const yes, no = corev1.ConditionTrue, corev1.ConditionFalse
	leaving := &fleet.PodDigest{Ready: true, Request: &fleet.SurgeRequest{Holds: true}}
	for name, tt := range map[string]struct {
		change         func(*scene)
		refused, asked bool
	}{
		"an eviction":           {func(*scene) {}, true, true},
		"an unready sibling":    {func(s *scene) { s.siblings = []*fleet.PodDigest{{}} }, true, true},
		"a sibling that leaves": {func(s *scene) { s.siblings = []*fleet.PodDigest{leaving} }, true, true},
		"a failure of long ago": {requested(no, podspec.SurgeAbandoned, time.Hour, false), true, true},
		"just asked":            {requested(yes, podspec.SurgeForEviction, time.Second, false), true, false},
		"surged":                {requested(yes, podspec.SurgeForEviction, 40*time.Second, true), true, false},
		"replaced":              {requested(yes, podspec.SurgeReplaced, time.Second, true), false, false},
		"abandoned":             {requested(no, podspec.SurgeAbandoned, time.Second, false), false, false},
		"no leader takes it up": {requested(yes, podspec.SurgeForEviction, 40*time.Second, false), false, false},
		"no leader finishes it": {requested(yes, podspec.SurgeForEviction, time.Hour, true), false, false},
		"surged for a turn": {func(s *scene) {
			s.pod.Annotations[api.SurgedAnnotation] = `{"podTemplateHash": "h", "replicaSet": "web-h", "replicaSetUID": "set", "forTurn": true}`
		}, false, false},
		"a ready sibling":        {func(s *scene) { s.siblings = []*fleet.PodDigest{{Ready: true}} }, false, false},
		"a dry run":              {func(s *scene) { s.request.DryRun = new(true) }, false, false},
		"the kubelet's":          {func(s *scene) { s.request.UserInfo.Username = "system:node:n1" }, false, false},
		"not ready":              {func(s *scene) { s.pod.Status.Conditions = nil }, false, false},
		"terminating":            {func(s *scene) { s.pod.DeletionTimestamp = new(metav1.Now()) }, false, false},
		"a node not ready":       {func(s *scene) { s.unready = true }, false, false},
		"ruled out":              {func(s *scene) { s.ruledOut = "Recreate" }, false, false},
		"it cannot be judged":    {func(s *scene) { s.unread = errors.New("forbidden") }, false, false},
		"it cannot be asked for": {func(s *scene) { s.apiErr = errors.New("forbidden") }, false, false},
		"a delete": {func(s *scene) {
			s.request.Operation, s.request.SubResource, s.request.OldObject.Object = admissionv1.Delete, "", s.pod
		}, false, false},
	} {
		s := &scene{pod: actors.OwnedBy("ReplicaSet", actors.Pod("web", 30, actors.Main("app", "0s")))}
		s.pod.Spec.NodeName, s.pod.Status.Conditions = "n1", []corev1.PodCondition{{Type: corev1.PodReady, Status: yes}}
		s.request.UID, s.request.Operation, s.request.Resource.Resource, s.request.SubResource = "uid", admissionv1.Create, "pods", "eviction"
		s.request.Object.Raw = []byte("{}")
		tt.change(s)
		assert.Equal(t, tt.refused, s.isRefused(t), name)
		assert.Equal(t, tt.asked, s.surged, name)
	}
}

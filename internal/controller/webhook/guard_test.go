package webhook

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/controller/fleet"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
)

// scene is the eviction of a leader, whose handover may take 30 s.
type scene struct {
	pod             *corev1.Pod
	request         admissionv1.AdmissionRequest
	unready, lonely bool
	apiErr          error
	asked           bool
	// These are for a surge.
	siblings []*fleet.PodDigest
	ruledOut string
	unread   error
	surged   bool
}

func (s *scene) NodeIsReady(string) bool                                  { return !s.unready }
func (s *scene) HasSibling(*corev1.Pod) bool                              { return !s.lonely }
func (*scene) WriteEvent(context.Context, kube.Event) error               { return nil }
func (s *scene) Pod(context.Context, string, string) (*corev1.Pod, error) { return s.pod, nil }

func (s *scene) SetCondition(_ context.Context, _ kube.Ref, c kube.Condition) error {
	s.surged = c.Type == podspec.SurgeRequested && c.Holds && s.apiErr == nil
	s.asked = c.Type == podspec.StopRequested && c.Holds && s.apiErr == nil
	return s.apiErr
}

func (s *scene) askedAgo(d time.Duration, doneReason string) {
	s.pod.Status.Conditions[0].Reason = doneReason
	s.pod.Status.Conditions = append(s.pod.Status.Conditions,
		corev1.PodCondition{Type: podspec.StopRequested, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(time.Now().Add(-d))})
}

func TestReview(t *testing.T) {
	for name, tt := range map[string]struct {
		change         func(*scene)
		refused, asked bool
	}{
		"an eviction": {func(*scene) {}, true, true},
		"a delete": {func(s *scene) {
			s.request.Operation, s.request.SubResource, s.request.OldObject.Object = admissionv1.Delete, "", s.pod
		}, true, true},
		"a dry run":             {func(s *scene) { s.request.DryRun = new(true) }, true, false},
		"a dry run in the body": {func(s *scene) { s.request.Object.Raw = []byte(`{"deleteOptions": {"dryRun": ["All"]}}`) }, true, false},
		"under way":             {func(s *scene) { s.askedAgo(20*time.Second, podspec.InProgress) }, true, false},
		"a request that lapsed": {func(s *scene) { s.askedAgo(time.Hour, "NotDone") }, true, true},

		"a controller that backed off": {func(s *scene) { s.askedAgo(1030*time.Second, podspec.InProgress) }, false, true},
		"a drain that keeps coming": {func(s *scene) {
			s.askedAgo(time.Hour, podspec.InProgress)
			s.pod.Status.Conditions[1].LastProbeTime = metav1.Now()
		}, false, false},
		"a NoExecute taint": {func(s *scene) {
			s.pod.Status.Conditions = append(s.pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "DeletionByTaintManager"})
		}, false, false},
		"a mirror pod":       {func(s *scene) { s.pod.Annotations[podspec.ConfigMirror] = "x" }, false, false},
		"timed out":          {func(s *scene) { s.askedAgo(32*time.Second, podspec.InProgress) }, false, false},
		"no agent answers":   {func(s *scene) { s.askedAgo(12*time.Second, "NotDone") }, false, false},
		"no agent ever ran":  {func(s *scene) { s.pod.Status.Conditions = nil }, false, false},
		"done":               {func(s *scene) { s.pod.Status.Conditions[0].Status = corev1.ConditionTrue }, false, false},
		"terminating":        {func(s *scene) { s.pod.DeletionTimestamp = new(metav1.Now()) }, false, false},
		"finished":           {func(s *scene) { s.pod.Status.Phase = corev1.PodFailed }, false, false},
		"a node not ready":   {func(s *scene) { s.unready = true }, false, false},
		"the only replica":   {func(s *scene) { s.lonely = true }, false, false},
		"the node's own":     {func(s *scene) { s.request.UserInfo.Username = "system:node:n1" }, false, false},
		"malformed":          {func(s *scene) { s.pod.Annotations[api.HandoverAnnotation] = "{" }, false, false},
		"it cannot be asked": {func(s *scene) { s.apiErr = errors.New("forbidden") }, false, false},
	} {
		s := &scene{pod: actors.OwnedBy("StatefulSet", actors.HandingOver("1s", 30, actors.Pod("db", 30, actors.Main("app", "0s"))))}
		s.pod.Spec.NodeName, s.pod.Status.Conditions = "n1", []corev1.PodCondition{{Type: podspec.HandoverDone, Status: corev1.ConditionFalse}}
		s.request.UID, s.request.Operation, s.request.Resource.Resource, s.request.SubResource = "uid", admissionv1.Create, "pods", "eviction"
		s.request.Object.Raw = []byte("{}")
		tt.change(s)

		assert.Equal(t, tt.refused, s.isRefused(t), name)
		assert.Equal(t, tt.asked, s.asked, name)
	}
}

func (s *scene) isRefused(t *testing.T) bool {
	t.Helper()
	body, err := json.Marshal(admissionv1.AdmissionReview{Request: &s.request})
	require.NoError(t, err)
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	guard := &Guard{Cluster: s, Fleet: s, WhyNoSurge: s.whyNoSurge, SurgeTimeout: time.Minute, Observe: func(string) {}, Log: zap.NewNop()}
	(&admission.Webhook{Handler: guard}).ServeHTTP(w, r)
	var review admissionv1.AdmissionReview
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &review))
	assert.EqualValues(t, "uid", review.Response.UID)
	if !review.Response.Allowed {
		assert.EqualValues(t, http.StatusTooManyRequests, review.Response.Result.Code)
	}
	return !review.Response.Allowed
}

type store struct {
	mu           sync.Mutex
	keys, bundle []byte
}

func (*store) Hosts(context.Context) ([]string, error) { return []string{"guard.svc"}, nil }

func (s *store) Keys(_ context.Context, renew func([]byte) ([]byte, error)) (_ []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys, err = renew(s.keys)
	return s.keys, err
}

func (*store) Token(context.Context) (string, error) { return "token", nil }

func (s *store) Trust(_ context.Context, bundle []byte, _ string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bundle = bundle
	return nil
}

func TestEachCertificateIsTrustedBeforeAnyReplicaServesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := &store{keys: []byte("garbage")}
		replicas := []*Certificates{{Store: shared}, {Store: shared}}
		require.NoError(t, replicas[0].renew(t.Context()))
		served := map[string]bool{}
		for range 365 {
			yesterdays := x509.NewCertPool()
			require.True(t, yesterdays.AppendCertsFromPEM(shared.bundle))
			time.Sleep(24 * time.Hour)
			for _, c := range replicas {
				require.NoError(t, c.renew(t.Context()))
				current, err := c.Get(nil)
				require.NoError(t, err)
				_, err = current.Leaf.Verify(x509.VerifyOptions{Roots: yesterdays, DNSName: "guard.svc"})
				require.NoError(t, err)
				served[current.Leaf.SerialNumber.String()] = true
			}
			require.LessOrEqual(t, len(decode(shared.keys)), 2)
		}
		assert.Len(t, served, 6)
		assert.NotContains(t, string(shared.bundle), "PRIVATE")
	})
}

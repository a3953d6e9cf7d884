package controller

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/controller/fleet"
	"github.com/winddown-dev/winddown/internal/podspec"
)

func surgedPod(uid types.UID, ready int) *fleet.PodDigest {
	since := now.Add(-time.Second)
	return &fleet.PodDigest{
		ObjectMeta: metav1.ObjectMeta{UID: uid}, Ready: true,
		Request: &fleet.SurgeRequest{Holds: true, Since: since}, Surge: &podspec.Surge{Ready: ready, Since: since},
	}
}

func TestDecideSurge(t *testing.T) {
	ready, starting, stuck := &fleet.PodDigest{Ready: true}, &fleet.PodDigest{Starting: true}, &fleet.PodDigest{Stuck: "Unschedulable"}
	with := func(age, replacedFor time.Duration, siblings ...*fleet.PodDigest) func(*surgeState) {
		return func(s *surgeState) {
			s.pod.Surge.Since, s.replacedFor, s.siblings = now.Add(-age), replacedFor, siblings
		}
	}
	for name, tt := range map[string]struct {
		change func(*surgeState)
		want   kind
	}{
		"asked":                   {func(s *surgeState) { s.pod.Surge = nil }, beginSurge},
		"asked long ago":          {func(s *surgeState) { s.pod.Surge, s.pod.Request.Since = nil, now.Add(-time.Hour) }, declineSurge},
		"asked but not ready":     {func(s *surgeState) { s.pod.Surge, s.pod.Ready = nil, false }, declineSurge},
		"asked but terminating":   {func(s *surgeState) { s.pod.Surge, s.pod.DeletionTimestamp = nil, new(metav1.NewTime(now)) }, ""},
		"surged and terminating":  {func(s *surgeState) { s.pod.Request, s.pod.DeletionTimestamp = nil, new(metav1.NewTime(now)) }, ""},
		"no replacement yet":      {with(5*time.Second, 0), ""},
		"its ReplicaSet has gone": {with(11*time.Second, 0), undoSurge},
		"starting":                {with(50*time.Second, 0, starting), ""},
		"starting for too long":   {with(61*time.Second, 0, starting), undoSurge},
		"just ready":              {with(50*time.Second, time.Second, ready), ""},
		"settled":                 {with(50*time.Second, settleTime, ready), finishSurge},
		"a turn's, long replaced": {func(s *surgeState) {
			with(time.Hour, settleTime, ready)(s)
			s.pod.Surge.ForTurn, s.turnLasts = true, true
		}, ""},
		"a turn's, called off":            {func(s *surgeState) { s.pod.Surge.ForTurn = true }, undoSurge},
		"a turn's, on a node that is off": {func(s *surgeState) { s.pod.Surge.ForTurn, s.nodeReady = true, false }, finishSurge},
		"a budget refuses to the end":     {with(61*time.Second, settleTime, ready), undoSurge},
		"stuck":                           {with(3*time.Second, 0, stuck), undoSurge},
		"an older pod is stuck":           {with(time.Second, 0, stuck), ""},
		"one stuck, one starting":         {with(30*time.Second, 0, stuck, starting), ""},
		"withdrawn":                       {func(s *surgeState) { s.pod.Request.Holds = false }, undoSurge},
		"its condition was removed":       {func(s *surgeState) { s.pod.Request = nil }, undoSurge},
		"its node has gone":               {func(s *surgeState) { s.nodeReady = false }, finishSurge},
		"it has stopped":                  {func(s *surgeState) { s.pod.Ready = false }, finishSurge},
		"a partition":                     {func(s *surgeState) { s.nodeReady, s.partitioned = false, true }, ""},
		"a partition that lasts":          {func(s *surgeState) { s.partitioned, s.pod.Surge.Since = true, now.Add(-time.Hour) }, undoSurge},
	} {
		s := surgeState{pod: surgedPod("a", 1), nodeReady: true}
		tt.change(&s)
		assert.Equal(t, tt.want, Policy{SurgeTimeout: time.Minute}.decideSurge(now, s).kind, name)
	}
}

func TestWithSurgesOffNoneBeginsAndNoneIsLeft(t *testing.T) {
	s := surgeState{pod: surgedPod("a", 1), nodeReady: true}
	assert.Equal(t, undoSurge, Policy{}.decideSurge(now, s).kind)
	s.pod.Surge = nil
	assert.Equal(t, declineSurge, Policy{}.decideSurge(now, s).kind)
}

func TestOneReplacementFreesOnePod(t *testing.T) {
	a, b, ready := surgedPod("a", 2), surgedPod("b", 2), &fleet.PodDigest{Ready: true}
	replaced := func(pod *fleet.PodDigest, siblings ...*fleet.PodDigest) bool {
		return surgeState{pod: pod, siblings: siblings}.replaced()
	}
	assert.False(t, replaced(a, b))
	assert.True(t, replaced(a, b, ready))
	assert.False(t, replaced(b, a, ready))
	assert.True(t, replaced(b, ready, ready))
	assert.False(t, replaced(surgedPod("a", 1), b), "a pod that leaves too is no replacement")
}

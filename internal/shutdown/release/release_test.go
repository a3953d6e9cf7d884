package release_test

import (
	"context"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/node/volumes"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/release"
)

// stop is a StatefulSet's pod with a claim, and all that its release asks.
type stop struct {
	release.API
	releaser       release.Releaser
	pod            *corev1.Pod
	move           graph.Move
	decisions      map[types.UID]resource.Decision
	local          bool
	claimErr, busy error
	deleted        bool
}

func (s *stop) Delete(context.Context, kube.Ref) error { s.deleted = true; return nil }

func (s *stop) ClaimIsLocal(context.Context, string, string) (bool, error) {
	return s.local, s.claimErr
}

func (s *stop) Unmount(context.Context, string) (volumes.Released, error) {
	return volumes.Released{}, s.busy
}

func TestAPodIsDeletedOnlyIfNothingOfItStaysHere(t *testing.T) {
	for name, tt := range map[string]struct {
		change  func(*stop)
		deleted bool
	}{
		"it can move":                      {func(*stop) {}, true},
		"release is off":                   {func(s *stop) { s.releaser.Delete = false }, false},
		"nobody would replace it":          {func(s *stop) { s.pod.OwnerReferences = nil }, false},
		"a volume is still mounted":        {func(s *stop) { s.busy = syscall.EBUSY }, false},
		"the same, after an eviction":      {func(s *stop) { s.busy, s.move.Eviction = syscall.EBUSY, graph.EvictFirst }, false},
		"its volume is local":              {func(s *stop) { s.local = true }, false},
		"its claim cannot be read":         {func(s *stop) { s.claimErr = kube.ErrUnreachable }, false},
		"other nodes can reach the volume": {func(s *stop) { s.local, s.decisions = true, map[types.UID]resource.Decision{"db": {Fate: api.Moves}} }, true},
		"no node has room":                 {func(s *stop) { s.move.NoMove = graph.NoRoom }, false},
		"nobody has said that one has":     {func(s *stop) { s.releaser.Evicts = false }, false},
		"the network is paused":            {func(s *stop) { s.releaser.Profile.PausesNetwork = true }, false},
	} {
		s := &stop{pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{UID: "db", OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Controller: new(true)}}},
			Spec:       corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}},
		}}
		j := journal.New(nil, zap.NewNop())
		s.releaser = release.Releaser{API: s, Volumes: s, Journal: j, Delete: true, Evicts: true}
		tt.change(s)
		j.Write(journal.Begun{})
		j.Write(journal.Prepared{Decisions: s.decisions})
		s.releaser.Release(t.Context(), inventory.Pod{Spec: s.pod, Object: "db"}, s.move)
		assert.Equal(t, tt.deleted, s.deleted, name)
	}
}

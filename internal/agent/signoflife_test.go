package agent

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/nodespec"
)

func TestTheSignOfLifeFollowsTheAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
		why, writes, required, apiErr := "", 0, false, error(nil)
		ctx, stop := context.WithCancel(t.Context())
		go signOfLife{
			whyNot:         func() (string, bool) { mu.Lock(); defer mu.Unlock(); return why, true },
			rebootRequired: func() bool { mu.Lock(); defer mu.Unlock(); return required },
			publish: func(_ context.Context, annotations map[string]*string) error {
				mu.Lock()
				defer mu.Unlock()
				if apiErr == nil {
					writes, node.Annotations = writes+1, map[string]string{api.AgentAnnotation: ptr.Deref(annotations[api.AgentAnnotation], "")}
				}
				return apiErr
			},
		}.keep(ctx)
		// after makes a change, and returns what a check then finds.
		after := func(d time.Duration, change func()) string {
			mu.Lock()
			change()
			mu.Unlock()
			time.Sleep(d)
			mu.Lock()
			defer mu.Unlock()
			return nodespec.WhyUnprotected(node, time.Now())
		}
		assert.Empty(t, after(55*time.Minute, func() {}))
		assert.Equal(t, "it stands aside", after(time.Second, func() { assert.Equal(t, 6, writes); why = "it stands aside" }))
		assert.Contains(t, after(26*time.Minute, func() { why, apiErr = "", errors.New("away") }), "no longer reports")
		assert.Empty(t, after(11*time.Second, func() { apiErr = nil }))
		after(time.Second, func() { required = true })
		after(0, func() { assert.Contains(t, node.Annotations[api.AgentAnnotation], `"rebootRequired":true`) })
		assert.Contains(t, after(time.Second, stop), "no winddown agent enforces")
	})
}

func TestASentinelCountsOnlyInTheBootThatMadeIt(t *testing.T) {
	root, sentinel := t.TempDir(), "/var/run/reboot-required"
	require.NoError(t, errors.Join(os.Mkdir(root+"/var", 0o700), os.Mkdir(root+"/run", 0o700), os.Symlink("/run", root+"/var/run")))
	assert.False(t, asksForReboot(root, sentinel, time.Hour))
	require.NoError(t, os.WriteFile(root+"/run/reboot-required", nil, 0o600))
	assert.True(t, asksForReboot(root, sentinel, time.Hour), "the link is followed within the node's root")
	assert.False(t, asksForReboot(root, "", time.Hour))
	require.NoError(t, os.Chtimes(root+"/run/reboot-required", time.Time{}, time.Now().Add(-2*time.Hour)))
	assert.False(t, asksForReboot(root, sentinel, time.Hour))
}

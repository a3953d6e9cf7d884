//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/invariants"
)

// verify holds what the pods' containers logged since t0 to the promises. If winddown
// has shut the node down since, its report has to agree with them.
func (n node) verify(tb testing.TB, t0 time.Time, pods ...*corev1.Pod) {
	tb.Helper()
	for _, pod := range pods {
		n.Log(pod.Name).Verify(tb, pod, t0)
	}
	if n.Read(reportFile) != "" {
		if doc := n.lastReport(); doc.Shutdown.StartedAt.After(t0) {
			assert.NoError(tb, n.evidence(doc, t0, pods).Check())
		}
	}
}

func (n node) evidence(doc api.Document, t0 time.Time, pods []*corev1.Pod) invariants.Shutdown {
	began := doc.Shutdown.StartedAt.Sub(t0)
	s := invariants.Shutdown{Budget: doc.Shutdown.BudgetSeconds.Duration(), Took: doc.Seconds.Duration(), Slack: actors.HeartbeatSlack}
	for _, pod := range pods {
		entry := entryOf(n.t, doc, pod)
		p := invariants.Pod{
			Name: pod.Name, Graph: podspec.StrictGraph(pod), StartAt: began + entry.StartAt.Duration(),
			Seen: n.Log(pod.Name).Events(t0), Left: entry.State != api.Stopped,
		}
		p.Graph.Limit = entry.LimitSeconds.Duration()
		if release := stepOf(entry.Steps, api.Release); strings.HasPrefix(release.Detail, "deleted") {
			p.Vouched = append(p.Vouched, began+release.At.Duration())
		}
		if !p.Left {
			p.Vouched = append(p.Vouched, began+s.Took)
		}
		s.Pods = append(s.Pods, p)
	}
	return s
}

// inOrder checks that each pod had ended before anything happened to the next.
func (n node) inOrder(tb testing.TB, t0 time.Time, pods ...*corev1.Pod) {
	tb.Helper()
	for i, pod := range pods[1:] {
		earlier, later := n.Log(pods[i].Name).Since(t0), n.Log(pod.Name).Since(t0)
		require.NotEmpty(tb, earlier, pods[i].Name)
		require.NotEmpty(tb, later, pod.Name)
		assert.True(tb, earlier[len(earlier)-1].At.Before(later[0].At), "%s began to stop before %s had ended", pod.Name, pods[i].Name)
	}
}

func entryOf(tb testing.TB, doc api.Document, pod *corev1.Pod) api.Pod {
	tb.Helper()
	i := slices.IndexFunc(doc.Pods, func(p api.Pod) bool { return p.Name == pod.Name || strings.HasPrefix(p.Name, pod.Name+"-") })
	require.GreaterOrEqual(tb, i, 0, "%s is not in the report", pod.Name)
	return doc.Pods[i]
}

func stepOf(steps []api.Step, phase api.Phase) api.Step {
	for _, s := range steps {
		if s.Phase == phase {
			return s
		}
	}
	return api.Step{}
}

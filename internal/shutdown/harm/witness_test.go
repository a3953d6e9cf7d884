package harm_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/harm"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// cluster has these answers about one pod.
type cluster struct {
	harm.API
	served           bool
	unread, eviction error
}

func (c cluster) ServedElsewhere(context.Context, string, string) (bool, error) {
	return c.served, c.unread
}

func (c cluster) EvictWithGrace(context.Context, kube.Ref, time.Duration, bool) error {
	return c.eviction
}

func TestHarmGoesByWhatTheClusterShowsAsAPodStops(t *testing.T) {
	serves := func(s graph.Service) graph.Move {
		return graph.Move{Surroundings: graph.Surroundings{Services: []graph.Service{s}}}
	}
	budgeted := graph.Move{Surroundings: graph.Surroundings{DisruptionBudget: "web"}, Eviction: graph.DryRun}
	for name, tt := range map[string]struct {
		move    graph.Move
		cluster cluster
		want    []api.HarmID
	}{
		"a replacement has come":          {serves(graph.Service{}), cluster{served: true}, nil},
		"the other replica has gone":      {serves(graph.Service{Elsewhere: true}), cluster{}, []api.HarmID{api.HarmOutage}},
		"a role may be empty":             {serves(graph.Service{Spared: true}), cluster{}, nil},
		"it was last seen with another":   {serves(graph.Service{Elsewhere: true}), cluster{unread: kube.ErrUnreachable}, nil},
		"it was last seen without":        {serves(graph.Service{}), cluster{unread: kube.ErrUnreachable}, []api.HarmID{api.HarmOutage}},
		"the budget has just enough left": {budgeted, cluster{eviction: kube.Standing{Needs: 2, Has: 2}}, nil},
		"the budget is short":             {budgeted, cluster{eviction: kube.Standing{Needs: 2, Has: 1}}, []api.HarmID{api.HarmBudget}},
	} {
		j, pod := journal.New(nil, zap.NewNop()), inventory.Pod{Spec: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "web"}}, Object: "web"}
		j.Write(journal.Begun{})
		w := harm.NewWitness(t.Context(), tt.cluster, j, []inventory.Pod{pod}, map[string]graph.Move{"web": tt.move})
		w.Stopping(pod)(true)
		w.Finish()
		assert.ElementsMatch(t, tt.want, j.Report().KindsOfHarm(), name)
	}
}

package shutdown

import (
	"context"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
	"github.com/winddown-dev/winddown/internal/shutdown/replace"
	"github.com/winddown-dev/winddown/internal/shutdown/traffic"
	"github.com/winddown-dev/winddown/probes"
)

const (
	// listTimeout is how long the runtime gets to list its pods. After it has kept
	// silent, the last list stands for silentTime.
	listTimeout = 2 * time.Second
	silentTime  = 10 * time.Second
	// firstListTimeout lets a runtime restart, if no pod is known without it.
	firstListTimeout = 8 * time.Second
)

// podList has the node's pods as a shutdown has to see them.
type podList struct {
	list    func(context.Context) ([]inventory.Pod, error)
	mounts  Volumes
	journal *journal.Journal
	log     *zap.Logger
	idle    traffic.Idle
	moves   map[string]graph.Move // by UID

	mu         sync.Mutex
	pods       []inventory.Pod
	byUID      map[string]inventory.Pod // every pod that was ever listed
	quietUntil time.Time
}

// first fails only if the runtime does not answer, and no pod is known from before.
func (l *podList) first(ctx context.Context) error {
	if l.isQuiet() && len(l.last()) > 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, firstListTimeout)
	defer cancel()
	for {
		if err := l.refresh(ctx); err == nil || len(l.last()) > 0 {
			return nil
		} else if !clock.Sleep(ctx, 200*time.Millisecond) {
			return err
		}
	}
}

func (l *podList) isQuiet() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Now().Before(l.quietUntil)
}

// fresh lists the pods again, and goes by the last list if that fails.
func (l *podList) fresh(ctx context.Context) []inventory.Pod {
	if !l.isQuiet() {
		if err := l.refresh(ctx); err != nil && ctx.Err() == nil {
			l.log.Warn("going by the last list of pods", zap.Error(err))
		}
	}
	return l.last()
}

func (l *podList) refresh(ctx context.Context) error {
	listing, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	pods, err := l.list(listing)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && listing.Err() != nil {
		l.quietUntil = time.Now().Add(silentTime)
	}
	if l.pods = pods; l.byUID == nil {
		l.byUID = map[string]inventory.Pod{}
	}
	for _, pod := range pods {
		l.byUID[pod.UID()] = pod
	}
	return err
}

func (l *podList) last() (pods []inventory.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, pod := range l.pods {
		pods = append(pods, l.corrected(pod))
	}
	return pods
}

func (l *podList) get(n *graph.Node) inventory.Pod {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.corrected(l.byUID[n.UID()])
}

// corrected applies what the journal knows better. A deletion that no kubelet has acted
// on has used up no hook and no grace, and the runtime may be late to show an exit.
func (l *podList) corrected(pod inventory.Pod) inventory.Pod {
	if p := l.journal.Pod(pod.UID()); p.Untouched && (pod.Spec.DeletionTimestamp != nil || p.Unseen) {
		pod = pod.NotBegun(p.Unseen)
	} else if p.DeletedAt != nil {
		pod.DeletedAt = l.journal.At(*p.DeletedAt)
	}
	pod.Running = maps.Clone(pod.Running)
	maps.DeleteFunc(pod.Running, func(_ string, c probes.Instance) bool { return l.journal.Container(c.ID).Ended })
	return pod
}

// survey asks the API server which pods take traffic, and how each leaves.
func (l *podList) survey(ctx context.Context, cluster Cluster, pods []inventory.Pod, policy graph.Policy, profile node.Profile, decisions map[types.UID]resource.Decision) (err error) {
	if profile.PausesNetwork { // no eviction would get through the fence
		policy.Replace = api.ReplaceAfter
	}
	withdrawn := func(uid string) bool { return !l.journal.Pod(uid).State.Before(api.Withdrawn) }
	l.idle = traffic.FindIdle(ctx, cluster, pods)
	l.moves, err = replace.Survey{Cluster: cluster, Policy: policy, Decisions: decisions, Withdrawn: withdrawn}.Moves(ctx, pods)
	return err
}

func (l *podList) forGraph(pods []inventory.Pod) []graph.Pod {
	mounted, _ := l.mounts.Remaining() // without the table, the specs have to do
	list := make([]graph.Pod, len(pods))
	for i, pod := range pods {
		list[i] = graph.Pod{
			Spec: pod.Spec, Containers: pod.Graph(),
			Serves: l.idle.Serves(pod), Mounted: mounted[pod.UID()] != "", HandsOver: podstop.OwesHandover(l.journal, pod), Move: l.moves[pod.UID()],
		}
	}
	return list
}

package replace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// OutageFinding is the ID of the finding that a pod ignores to be stopped as its Service's last.
const OutageFinding = "service-outage"

// controllerTimeout lets a controller that has lost its leader elect another.
const controllerTimeout = 20 * time.Second

// ErrHopeless matches an obstacle that no wait removes.
var ErrHopeless = errors.New("waiting would not help")

// Preparation gets the Services of a node's pods endpoints elsewhere by surges alone, which
// can be taken back. It is for a shutdown that can still be called off with no pod the worse.
type Preparation struct {
	cluster API
	since   time.Time
	asked   map[kube.Ref]*request
}

// request is one for a surge.
type request struct {
	at      time.Time
	takenUp bool
}

// NewPreparation counts the pods that were made after since as replacements.
func NewPreparation(cluster API, since time.Time) *Preparation {
	return &Preparation{cluster: cluster, since: since, asked: map[kube.Ref]*request{}}
}

// Advance asks for the surges that are missing. It returns nil if every Service can do
// without these pods, and otherwise what is in the way.
func (p *Preparation) Advance(ctx context.Context, pods []inventory.Pod, moves map[string]graph.Move) (obstacle error) {
	type service struct{ namespace, name string }
	accepted, movable := map[service]bool{}, map[service]bool{}
	for _, pod := range pods {
		for _, name := range moves[pod.UID()].Last() {
			s := service{pod.Spec.Namespace, name}
			accepted[s] = accepted[s] || podspec.Ignores(pod.Spec.Annotations, OutageFinding)
			movable[s] = movable[s] || moves[pod.UID()].Eviction == graph.EvictFirst
		}
	}
	for _, pod := range pods {
		move := moves[pod.UID()]
		needed := slices.DeleteFunc(move.Last(), func(name string) bool {
			s := service{pod.Spec.Namespace, name}
			return accepted[s] || (movable[s] && move.Eviction != graph.EvictFirst)
		})
		if len(needed) == 0 {
			continue
		}
		why := errors.New(move.WhyNotFirst)
		if move.Eviction == graph.EvictFirst {
			why = p.surge(ctx, pod)
		}
		if obstacle == nil || errors.Is(why, ErrHopeless) {
			obstacle = fmt.Errorf("pod %s is the last of Service %s, and %w", podspec.Key(pod.Spec), api.Some(needed), why)
		}
	}
	return obstacle
}

// surge says how far the replacement of a pod has come. It never returns nil.
func (p *Preparation) surge(ctx context.Context, pod inventory.Pod) error {
	now, err := p.cluster.Pod(ctx, pod.Spec.Namespace, pod.Spec.Name)
	if err != nil {
		return fmt.Errorf("it cannot be read: %w", err)
	}
	const remedy = "; to stop it regardless, annotate it with " + api.IgnoreAnnotation + ": " + OutageFinding
	switch r, holds := p.asked[pod.Ref()], podspec.Holds(now, podspec.SurgeRequested); {
	case r == nil, r.takenUp && !holds && !podspec.IsSurged(now): // the controller ends a surge at its own timeout
		condition := kube.Condition{Type: podspec.SurgeRequested, Holds: true, Reason: podspec.SurgeForReboot, Message: "The node waits to shut down."}
		if err := p.cluster.SetCondition(ctx, pod.Ref(), condition); err != nil {
			return fmt.Errorf("its replacement cannot be asked for: %w", err)
		}
		p.asked[pod.Ref()] = &request{at: time.Now()}
	case podspec.IsSurged(now):
		r.takenUp = true
		if why := stuckReplacement(ctx, p.cluster, pod.Spec, p.since); why != nil {
			return why
		}
	case !holds:
		return fmt.Errorf("%w, as the controller says %q"+remedy, ErrHopeless, podspec.Condition(now, podspec.SurgeRequested).Message)
	case time.Since(r.at) >= controllerTimeout:
		return fmt.Errorf("%w, as no winddown controller is there to start its replacement"+remedy, ErrHopeless)
	}
	return errors.New("its replacement is not ready")
}

// Abandon has the controller give the pods back to their owners. If that fails, its own timeout does.
func (p *Preparation) Abandon(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for pod := range p.asked {
		wg.Go(func() { withdrawRequest(ctx, p.cluster, pod) })
	}
}

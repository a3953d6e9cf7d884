package shutdown

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"

	corev1 "k8s.io/api/core/v1"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/shutdown/cluster"
)

// neighbours is the rest of a world's cluster. The world's lock guards it. A pod that
// declares a port is the only one of a Service of its name, and "db" pods share a budget.
type neighbours struct {
	// startup is how long a replacement takes to turn ready.
	startup time.Duration
	// The budget refuses until then. If brittle, it does so as soon as a pod is withdrawn.
	refusesUntil time.Time
	brittle      bool
	excludedAt   time.Time
	// services replaces the Service of the same name.
	services []corev1.Service
	// replacedAt has, by pod, when its owner began to replace it.
	replacedAt map[string]time.Time
	withdrawn  map[string]bool
	controller
}

// controller is scripted. By default it gives the turn at once, and objects to nothing.
type controller struct {
	// missing means that it is not installed. From silentFrom on, if that is set, it writes nothing.
	missing    bool
	silentFrom time.Time
	// The node waits until turnAt, and the queue moves every movesEvery meanwhile.
	turnAt     time.Time
	movesEvery time.Duration
	// refusal calls a shutdown off that can be refused.
	refusal string
	// lostRequest has it take the request for withdrawn, as when someone removes that from the Node.
	lostRequest bool
	// surges has it replace each Service's pod before it lets the node go.
	surges bool
	// decision is that for every pod.
	decision resource.Decision
	request  resource.Request
	told     []string
}

func newNeighbours() neighbours {
	return neighbours{startup: 4900 * time.Millisecond, replacedAt: map[string]time.Time{}, withdrawn: map[string]bool{}}
}

func hasService(pod *corev1.Pod) bool { return len(pod.Spec.Containers[0].Ports) > 0 }

func (l *life) AskForTurn(ctx context.Context, request resource.Request) error {
	return l.ask(ctx, "", func() { l.request = request })
}

func (l *life) Answer(ctx context.Context, seen string, patience time.Duration) (answer resource.NodeShutdown, err error) {
	for end := time.Now().Add(patience); ; {
		var missing bool
		if err = l.ask(ctx, "", func() { answer, missing = l.answer(seen), l.missing }); missing {
			return answer, cluster.ErrNoController
		}
		if err != nil || answer.ResourceVersion != seen || !time.Now().Before(end) || !clock.Sleep(ctx, min(500*time.Millisecond, time.Until(end))) {
			return answer, err
		}
	}
}

// answer needs the lock held.
func (w *world) answer(seen string) (answer resource.NodeShutdown) {
	if w.request.ID == "" || (!w.silentFrom.IsZero() && !time.Now().Before(w.silentFrom)) {
		answer.ResourceVersion = seen
		return answer
	}
	status := resource.Status{Stage: api.StageStopping, RenewalSeconds: 10, Pods: map[types.UID]resource.Decision{}}
	switch {
	case w.lostRequest:
		status.Stage = api.StageRecovering
	case w.refusal != "" && w.request.Refusable:
		status.Stage, status.Message = api.StageCalledOff, w.refusal
	case time.Now().Before(w.turnAt):
		if status.Stage, status.Message = api.StageWaiting, "Another node has the turn."; w.movesEvery > 0 {
			status.QueueMovedAt = new(metav1.NewMicroTime(w.t0.Add(time.Since(w.t0).Truncate(w.movesEvery))))
		}
	case w.surges && !w.surge():
		status.Stage, status.Message = api.StagePreparing, "A replacement is not ready."
	}
	for _, pod := range w.pods {
		d := w.decision
		if budget := pod.Labels["budget"]; podspec.IsReady(pod) && (budget == "db" || budget == "db2") {
			d.DisruptionBudget = budget
		}
		status.Pods[pod.UID] = d
	}
	answer.Spec, answer.Status = w.request, status
	answer.ResourceVersion = fmt.Sprint(w.request, status.Stage, status.QueueMovedAt, time.Since(w.t0)/(10*time.Second))
	return answer
}

// surge reports whether every replacement is ready.
func (w *world) surge() (ready bool) {
	ready = true
	for _, pod := range slices.Clone(w.pods) {
		isLocal := func(claim string) (bool, error) { return claim == "local", nil }
		if hasService(pod) && podspec.Owner(pod) == "ReplicaSet" && podspec.WhyHeld(pod, isLocal) == "" && pod.DeletionTimestamp == nil {
			w.change(pod.Name, func(p *corev1.Pod) {
				p.Annotations[api.SurgedAnnotation], p.OwnerReferences = `{"podTemplateHash": "h", "replicaSet": "r", "replicaSetUID": "u"}`, nil
			})
			w.replace(pod.Name)
		}
		if at, replaced := w.replacedAt[pod.Name]; replaced && time.Since(at) < w.startup {
			ready = false
		}
	}
	return ready
}

func (l *life) ServicesOf(ctx context.Context, pod *corev1.Pod) (services []*corev1.Service, err error) {
	err = l.ask(ctx, "", func() {
		if i := slices.IndexFunc(l.services, func(s corev1.Service) bool { return s.Name == pod.Name }); i >= 0 {
			services = append(services, &l.services[i])
		} else if hasService(pod) {
			services = append(services, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}})
		}
	})
	return services, err
}

func (l *life) ServedElsewhere(ctx context.Context, _, service string) (served bool, err error) {
	err = l.ask(ctx, "", func() {
		at, replaced := l.replacedAt[service]
		served = replaced && time.Since(at) >= l.startup
	})
	return served, err
}

func (l *life) Pod(ctx context.Context, _, name string) (pod *corev1.Pod, err error) {
	err = l.ask(ctx, "", func() { l.change(name, func(p *corev1.Pod) { pod = p }) })
	return pod, err
}

// replace needs the lock held, as does terminate.
func (w *world) replace(name string) {
	if _, replaced := w.replacedAt[name]; !replaced {
		w.replacedAt[name] = time.Now()
	}
}

func (w *world) terminate(name string, grace time.Duration) {
	w.change(name, func(pod *corev1.Pod) {
		if pod.DeletionTimestamp == nil {
			pod.DeletionTimestamp, pod.Generation, pod.Status.ObservedGeneration = new(metav1.NewTime(time.Now().Add(grace))), 2, 1
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue})
		}
		if podspec.Owner(pod) == "ReplicaSet" {
			w.replace(name)
		}
	})
}

func (l *life) EvictWithGrace(ctx context.Context, pod kube.Ref, grace time.Duration, dryRun bool) error {
	var refused bool
	l.do(func() {
		l.change(pod.Name, func(p *corev1.Pod) {
			refused = p.Labels["budget"] == "db" && p.DeletionTimestamp == nil && (time.Now().Before(l.refusesUntil) || (l.brittle && l.withdrawn[p.Name]))
		})
	})
	switch {
	case refused && l.brittle:
		return cmp.Or(l.ask(ctx, ""), fmt.Errorf("%w: %w", kube.ErrNotNow, kube.Standing{Name: "db", Needs: 3, Has: 2}))
	case refused:
		return cmp.Or(l.ask(ctx, ""), kube.ErrNotNow)
	case dryRun && l.isWithdrawn(pod): // the witness asks, and not the mover
		return l.ask(ctx, "")
	case dryRun:
		return l.ask(ctx, "may-evict "+pod.Name)
	default:
		return l.ask(ctx, "evict "+pod.Name, func() { l.terminate(pod.Name, grace) })
	}
}

func (l *life) isWithdrawn(pod kube.Ref) (withdrawn bool) {
	l.do(func() { withdrawn = l.withdrawn[pod.Name] })
	return withdrawn
}

func (l *life) DeleteWithGrace(ctx context.Context, pod kube.Ref, grace time.Duration) error {
	return l.ask(ctx, "terminate "+pod.Name, func() { l.terminate(pod.Name, grace) })
}

func (l *life) SetCondition(ctx context.Context, pod kube.Ref, c kube.Condition) error {
	return l.ask(ctx, fmt.Sprintf("set %s %s=%t", pod.Name, path.Base(string(c.Type)), c.Holds))
}

func (l *life) ClearAddresses(ctx context.Context, pod kube.Ref) error {
	return l.ask(ctx, "no-address "+pod.Name)
}

func (l *life) MarkStopped(ctx context.Context, pod kube.Ref, _ *corev1.Pod) error {
	return l.ask(ctx, "", func() { l.shownStopped = append(l.shownStopped, pod.Name) })
}

// Package harm notes what users lose while a node's pods stop. It goes by what the cluster
// shows then, and not by what the shutdown had planned.
//
// It touches the journal, and asks about the Services and disruption budgets of this node's pods.
package harm

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// lastLookTime is how long the end of a shutdown waits for answers that are still to come.
const lastLookTime = 400 * time.Millisecond

// API is what a Witness asks of the API server. See package cluster.
type API interface {
	ServicesOf(ctx context.Context, pod *corev1.Pod) ([]*corev1.Service, error)
	ServedElsewhere(ctx context.Context, namespace, service string) (bool, error)
	EvictWithGrace(ctx context.Context, pod kube.Ref, grace time.Duration, dryRun bool) error
}

// Witness is that of one shutdown. It asks in the background, so that no stop waits for it.
type Witness struct {
	cluster API
	journal *journal.Journal
	// before has the pods as the shutdown found them, and moves what was around them, by UID.
	before map[string]inventory.Pod
	moves  map[string]graph.Move
	// ask runs a question in the background, and cancel cuts all of them short.
	ask       func(func(context.Context))
	cancel    func()
	questions sync.WaitGroup
}

// NewWitness takes the pods before any is withdrawn.
func NewWitness(ctx context.Context, cluster API, j *journal.Journal, pods []inventory.Pod, moves map[string]graph.Move) *Witness {
	w := &Witness{cluster: cluster, journal: j, before: map[string]inventory.Pod{}, moves: moves}
	for _, pod := range pods {
		w.before[pod.UID()] = pod
	}
	ctx, w.cancel = context.WithCancel(ctx)
	w.ask = func(question func(context.Context)) { w.questions.Go(func() { question(ctx) }) }
	return w
}

// Finish follows the last pod's stop.
func (w *Witness) Finish() {
	defer w.cancel()
	defer time.AfterFunc(lastLookTime, w.cancel).Stop()
	w.questions.Wait()
}

// Withdrawing notes the outages that begin now, which may be over before the pod stops.
func (w *Witness) Withdrawing(uid string) {
	if pod, ok := w.before[uid]; ok && pod.Object != "" {
		w.ask(func(ctx context.Context) { w.findOutages(ctx, pod) })
	}
}

// Stopping looks again, since by now the cluster shows what another node did at the same
// time. The function that it returns takes the end of the stop.
func (w *Witness) Stopping(pod inventory.Pod) (stopped func(interrupted bool)) {
	w.Withdrawing(pod.UID())
	w.findUnwithdrawn(pod)
	w.ask(func(ctx context.Context) { w.findBrokenBudget(ctx, pod) })
	return func(interrupted bool) {
		w.ask(func(ctx context.Context) { w.findBrokenBudget(ctx, pod) })
		if why := w.whyLost(pod); interrupted && why != "" {
			w.note(api.HarmPodLost, pod, "Pod", pod.Spec.Name, "was interrupted, and "+why)
		}
	}
}

func (w *Witness) note(id api.HarmID, pod inventory.Pod, kind, name, what string) {
	subject := fmt.Sprintf("%s %s/%s", kind, pod.Spec.Namespace, name)
	w.journal.Harm(api.Harm{ID: id, Subject: subject, Namespace: pod.Spec.Namespace, Pod: pod.Spec.Name, Message: subject + " " + what + "."})
}

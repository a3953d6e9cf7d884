package shutdown

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/harm"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
	"github.com/winddown-dev/winddown/internal/shutdown/release"
	"github.com/winddown-dev/winddown/internal/shutdown/replace"
	"github.com/winddown-dev/winddown/ordering"
)

var errCancelled = errors.New("the shutdown was cancelled")

// execution is one pass through a shutdown's phases. Each goes by the journal, so that
// after a crash they can all run again.
type execution struct {
	*shutdown
	host     Host
	settings Settings
	policy   graph.Policy
	fence    *keptFence
	pods     *podList
	stopper  *podstop.Stopper
	profile  node.Profile
	witness  *harm.Witness
}

func newExecution(host Host, settings Settings, s *shutdown, fence *keptFence, pods *podList) *execution {
	status := s.Status()
	e := &execution{shutdown: s, host: host, settings: settings, policy: policyOf(settings, status), fence: fence, pods: pods}
	e.stopper = &podstop.Stopper{Containers: host.Containers, Journal: s.Journal, Jobs: host.Cluster, List: e.pods.fresh, Resumable: true, KubeletBackAt: status.Budget}
	e.stopper.EndsAt, e.stopper.Hard = e.policy.StopBudget(), status.Hard
	if status.GoingDown {
		e.stopper.KubeletBackAt = ordering.Never
	}
	return e
}

// policyOf fits the node's to a shutdown's triggers.
func policyOf(settings Settings, status journal.Status) graph.Policy {
	policy := settings.Policy
	policy.Budget, policy.Hard, policy.LikelyEnd = status.Budget, status.Hard, status.LikelyEnd
	return policy
}

// run leaves the journal unfinished if ctx ends, for the next execution.
func (e *execution) run(ctx context.Context) {
	end := e.At(max(e.policy.Budget, e.Now()+time.Second)) // an agent that is back too late still leaves a record
	stopping, cancel := context.WithDeadline(ctx, e.At(e.policy.StopBudget()))
	defer cancel()

	var err error
	for _, phase := range []func(context.Context) error{
		e.listPods,
		e.announce,
		e.survey,
		e.plan,
		e.excludeAhead,
		e.withdrawAhead,
		e.pauseKubelet,
		e.stopPods,
	} {
		if err = stopping.Err(); e.isCancelled() {
			err = errCancelled
		}
		if err != nil {
			break
		}
		if err = phase(stopping); err != nil {
			break
		}
	}
	if e.witness != nil {
		e.witness.Finish()
	}
	if ctx.Err() == nil {
		closing, cancel := context.WithDeadline(ctx, end)
		defer cancel()
		e.conclude(closing, err)
	}
}

func (e *execution) listPods(ctx context.Context) error {
	err := e.pods.first(ctx)
	if err != nil {
		e.Step("", api.Stop, err, "")
	}
	return err
}

// announce cordons the node. /v1/serving has been failing since the shutdown was prepared.
func (e *execution) announce(ctx context.Context) error {
	if e.Status().Done(api.Announce) {
		return nil
	}
	e.settings.noteUndo(ctx, e.host.System.BootID())
	ours, err := e.host.Cluster.Cordon(ctx)
	detail := "cordoned the node"
	if !ours {
		detail = "the node was cordoned already, and will stay so"
	}
	e.Step("", api.Announce, err, detail)
	return nil
}

// survey decides how each pod leaves. A shutdown that can be refused insists on reading all
// that it needs, and on its cordon, without which a replacement might start on this node.
func (e *execution) survey(ctx context.Context) error {
	e.profile = e.host.Fence.Profile(ctx)
	insisting, cancel := context.WithTimeout(ctx, e.Status().StopTime/4)
	defer cancel()
	var err error
	read := func() error {
		if err = e.pods.survey(ctx, e.host.Cluster, e.pods.last(), e.policy, e.profile, e.Status().Decisions); err != nil {
			return fmt.Errorf("the cluster cannot be read: %w", err)
		} else if !e.Status().IsOptional() {
			return nil
		} else if _ = e.announce(ctx); !e.Status().Done(api.Announce) {
			return errors.New("the node cannot be cordoned: " + api.DetailOf(e.Report().Shutdown.Steps, api.Announce))
		}
		return nil
	}
	if read() != nil {
		e.insist(insisting, read)
	}
	if err != nil && len(e.pods.moves) == 0 && e.policy.Replace == api.ReplaceFirst {
		e.Step("", api.Evict, journal.Skipped("no pod is evicted or replaced first: %w", err), "")
	}
	return nil
}

// plan puts the prediction into the journal, and warns of what it finds.
func (e *execution) plan(ctx context.Context) error {
	pods := e.pods.last()
	for _, pod := range pods {
		if e.Pod(pod.UID()).State.Before(api.Withdrawn) && e.stopper.Marks.Begun(pod) {
			delete(e.pods.moves, pod.UID()) // the journal has lost its stop, which must not wait for a replacement
		}
	}
	e.witness = harm.NewWitness(ctx, e.host.Cluster, e.Journal, pods, e.pods.moves)
	if len(e.Report().Pods) == 0 {
		plan := inventory.Annotate(e.settings.Predict(e.pods.forGraph(pods), e.policy), pods)
		e.WritePlan(plan)
		for _, f := range plan.Findings {
			e.settings.Log.Warn(f.Message, zap.String("pod", f.Namespace+"/"+f.Pod), zap.String("remedy", f.Remedy))
		}
	}
	return nil
}

// excludeAhead gives load balancers all the time there is, unless they would leave a pod
// that is still the only one serving.
func (e *execution) excludeAhead(ctx context.Context) error {
	if !slices.ContainsFunc(slices.Collect(maps.Values(e.pods.moves)), graph.Move.AwaitsReplacement) {
		e.exclude(ctx)
	}
	return nil
}

func (e *execution) exclude(ctx context.Context) {
	if !e.Status().Done(api.Exclude) {
		e.Step("", api.Exclude, e.host.Cluster.Exclude(ctx), "took the node out of external load balancers")
	}
}

// withdrawAhead withdraws the first wave before the fence, for a node whose proxy and
// way to the API server are paused with its kubelet. That kubelet marks its pods ready
// again every ten seconds, so it may take a second go.
func (e *execution) withdrawAhead(ctx context.Context) error {
	if !e.profile.PausesNetwork || e.Status().Done(api.Fence) {
		return nil
	}
	first, settle, deadline := graph.New(e.pods.forGraph(e.pods.last()), e.policy).FirstWave(e.Now())
	ctx, cancel := context.WithTimeout(ctx, (deadline-e.Now())/2)
	defer cancel()
	for n := 0; n < 3 && !e.isCancelled() && e.steps().Withdraw(ctx, first) && clock.Sleep(ctx, settle); n++ {
		for _, pod := range first {
			e.Write(journal.Settled{Pod: pod.UID(), Settled: true})
		}
		e.pods.fresh(ctx)
	}
	return nil
}

// pauseKubelet also records which pods the kubelet had begun to stop, and after a
// crash also which have come since, as they may yet be evicted. If it fails, nothing is stopped.
func (e *execution) pauseKubelet(ctx context.Context) error {
	first, ran := !e.Status().Done(api.Fence), false
	if first && slices.ContainsFunc(e.pods.last(), func(pod inventory.Pod) bool { return pod.Spec.DeletionTimestamp != nil }) {
		ran = e.host.Fence.KubeletRuns(ctx)
		for ran && slices.ContainsFunc(e.pods.fresh(ctx), podstop.KubeletIsReacting) && clock.Sleep(ctx, 50*time.Millisecond) {
			continue
		}
	}
	detail, err := e.fence.pause(ctx, e.fencedUntil())
	if err == nil {
		fenced := journal.Fenced{Untouched: []string{}, Deleted: map[string]time.Duration{}}
		for _, pod := range e.pods.fresh(ctx) {
			switch uid := pod.UID(); {
			case pod.Spec.DeletionTimestamp == nil:
				fenced.Untouched = append(fenced.Untouched, uid)
			case !first: // the first pause has judged it
			case e.stopper.KubeletBegan(ctx, pod, ran):
				fenced.Deleted[uid] = pod.DeletedAt.Sub(e.At(0))
			default:
				fenced.Untouched, fenced.Unseen = append(fenced.Untouched, uid), append(fenced.Unseen, uid)
			}
		}
		e.Write(fenced)
	}
	e.Step("", api.Fence, err, detail)
	e.settings.saveReport(ctx, e.Journal)
	return err
}

func (e *execution) stopPods(ctx context.Context) error {
	pods, steps := e.pods.last(), e.steps()
	steps.mover = replace.NewMover(e.host.Cluster, e.Journal, graph.New(e.pods.forGraph(pods), e.policy), pods)
	defer steps.mover.Start(ctx, e.cancelled, func(why error) { e.refuse(why) }, e.exclude)()
	graph.Run(ctx, e.cancelled, e.policy, &waves{e.Journal, e.settings, e.pods, e.receipts()}, steps)
	return nil
}

// steps has no mover, as pods move only behind the fence.
func (e *execution) steps() *steps {
	return &steps{
		journal: e.Journal, insist: e.insist, pods: e.pods, witness: e.witness, traffic: e.host.Cluster, handovers: e.host.handovers(e.settings), stopper: e.stopper, sandboxes: podstop.NewSandboxes(),
		releaser: release.Releaser{
			API: e.host.Cluster, Volumes: e.host.Volumes, Journal: e.Journal, Profile: e.profile,
			Delete: e.settings.Release, Evicts: e.policy.Replace == api.ReplaceFirst,
		},
	}
}

// insist has a shutdown that can be refused wait until nothing is in the way, and calls it
// off when ctx's time is up. It reports whether the shutdown goes on. Where the fence cuts
// the way to the API server, nothing can be asked behind it.
func (e *execution) insist(ctx context.Context, obstacle func() error) bool {
	for status := e.Status(); status.IsOptional() && (!e.profile.PausesNetwork || !status.Done(api.Fence)); status = e.Status() {
		err := obstacle()
		if err == nil {
			break
		} else if e.isCancelled() || !clock.Sleep(ctx, time.Second) {
			return errors.Is(ctx.Err(), context.DeadlineExceeded) && !e.refuse(err)
		}
	}
	return true
}

func (e *execution) receipts() receipts {
	return receipts{e.Journal, e.host.Cluster, e.host.Volumes, e.settings}
}

package podstop

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/traffic"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

const (
	// evictionTimeout is how long a disruption budget may go on refusing.
	evictionTimeout = 20 * time.Second
	// kubeletTimeout is how long after the grace period the kubelet may take.
	kubeletTimeout = 30 * time.Second
)

// EvictionAPI is what an Evictor asks of the API server. See [kube.Client].
type EvictionAPI interface {
	traffic.Endpoints
	SetCondition(ctx context.Context, pod kube.Ref, c kube.Condition) error
	ReopenGate(ctx context.Context, pod kube.Ref, reason string) error
	Evict(ctx context.Context, pod kube.Ref) error
}

// Evictor has a live kubelet stop pods, once they have handed over and been withdrawn.
type Evictor struct {
	API       EvictionAPI
	Handovers handover.Runner
	Exits     *runtime.Exits
	Settle    time.Duration
}

// Evict puts a pod back to work if it is not evicted in the end.
func (e Evictor) Evict(ctx context.Context, planned api.Document, pods []inventory.Pod) *journal.Journal {
	for i := range planned.Pods {
		planned.Pods[i].ByKubelet = true
	}
	return Each(planned, pods, e.Handovers.Log, func(j *journal.Journal, pod inventory.Pod) {
		if pod.Spec.DeletionTimestamp == nil {
			err := e.prepare(ctx, j, pod)
			if err == nil {
				err = e.evict(ctx, pod)
			}
			if err != nil {
				j.Step(pod.UID(), api.Release, errors.Join(fmt.Errorf("not evicted: %w", err), e.putBack(ctx, pod)), "")
				j.Write(journal.Reached{Pod: pod.UID(), State: api.LeftRunning})
				return
			}
			j.Step(pod.UID(), api.Release, nil, "evicted")
		}
		e.follow(ctx, j, pod)
	})
}

// prepare hands pod over and withdraws it.
func (e Evictor) prepare(ctx context.Context, j *journal.Journal, pod inventory.Pod) error {
	set := func(kind corev1.PodConditionType) error {
		return e.API.SetCondition(ctx, pod.Ref(), kube.Condition{Type: kind, Reason: podspec.Stopping, Message: `"winddown stop" is stopping the pod.`})
	}
	if OwesHandover(j, pod) {
		HandOver(ctx, e.Handovers, j, pod, handover.Lapse)
		if err := set(podspec.StopRequested); err != nil { // the guard has nothing to add
			return err
		}
	}
	// Only a gate withdraws a pod from a live kubelet, which would reset Ready.
	if !podspec.IsGated(pod.Spec) {
		j.Step(pod.UID(), api.Withdraw, journal.Skipped("it has no %s gate, so only the eviction withdraws it", podspec.Serving), "")
		return ctx.Err()
	}
	if podspec.Condition(pod.Spec, podspec.Serving).Status != corev1.ConditionFalse {
		if err := set(podspec.Serving); err != nil {
			return err
		}
	}
	j.Write(journal.Reached{Pod: pod.UID(), State: api.Withdrawn})
	unlisting, cancel := context.WithTimeout(ctx, 2*traffic.UnlistTimeout)
	defer cancel()
	traffic.Confirm(unlisting, e.API, j, []inventory.Pod{pod})
	clock.Sleep(ctx, e.Settle)
	return ctx.Err()
}

func (e Evictor) evict(ctx context.Context, pod inventory.Pod) error {
	for giveUp := time.Now().Add(evictionTimeout); ; {
		// Once the request is out, an interrupt must not leave its result unknown.
		err := e.API.Evict(context.WithoutCancel(ctx), pod.Ref())
		if !errors.Is(err, kube.ErrNotNow) || time.Now().After(giveUp) || !clock.Sleep(ctx, time.Second) {
			return err
		}
	}
}

func (e Evictor) putBack(ctx context.Context, pod inventory.Pod) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if podspec.IsGated(pod.Spec) {
		err = e.API.ReopenGate(ctx, pod.Ref(), podspec.Stopping)
	}
	if h, none := e.Handovers.For(pod); none == nil {
		err = errors.Join(err, h.Cancel(ctx),
			e.API.SetCondition(ctx, pod.Ref(), kube.Condition{Type: podspec.StopRequested, Reason: "CalledOff", Message: "The stop was cancelled."}))
	}
	return err
}

// follow records the ends of pod's containers, which is all that the runtime shows.
func (e Evictor) follow(ctx context.Context, j *journal.Journal, pod inventory.Pod) {
	j.Write(journal.Reached{Pod: pod.UID(), State: api.Stopping})
	graph, began := pod.Graph(), j.Now()
	ctx, cancel := context.WithTimeout(ctx, graph.Grace+kubeletTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for name, instance := range pod.Running {
		wg.Go(func() {
			if code, err := e.Exits.Wait(ctx, instance.ID); err == nil {
				killed := code == runtime.ExitKilled && graph.Elapsed+j.Now()-began > graph.Grace-time.Second
				j.Write(journal.ContainerStep{Pod: pod.UID(), Event: ordering.Event{Container: name, Kind: ordering.Ended, ExitCode: code, Killed: killed}})
			}
		})
	}
	wg.Wait()
	state := api.Stopped
	if ctx.Err() != nil {
		state = api.LeftRunning
	}
	j.Write(journal.Reached{Pod: pod.UID(), State: state})
}

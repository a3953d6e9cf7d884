// Package controller is the cluster side: it does for the pods of a node what that
// node can no longer do, starts pods' replacements ahead of their eviction, and serves
// the delete guard. decide.go and surge.go have its rules.
//
// It touches pods, Nodes' taints, Events and its Lease, all through package kube,
// and its own listeners.
package controller

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
)

const (
	sweepInterval = 2 * time.Second
	// repeatAfter lets the watch catch up with an action, or a failure pass.
	repeatAfter = 10 * time.Second
	// undoMemory is how long a pod has to be replaced.
	undoMemory = 24 * time.Hour
)

// Options are a controller's settings.
type Options struct {
	Policy
	// DryRun logs each action, and writes nothing.
	DryRun             bool
	DeletionsPerSecond float64
	// Namespace has the Lease, and the guard's Secret.
	Namespace string
	// Listen is for health and metrics. GuardListen is empty to serve no guard.
	Listen, GuardListen string
}

// Controller is one replica.
type Controller struct {
	options   Options
	api       *kube.Client
	fleet     *kube.Fleet
	deletions *rate.Limiter
	metrics   metrics
	log       *zap.Logger
	// tried is the leader's alone.
	tried map[attempt]time.Time

	mu   sync.Mutex
	owed map[types.NamespacedName]gonePod
}

type attempt struct {
	kind kind
	uid  types.UID
}

type gonePod struct {
	uid types.UID
	at  time.Time
}

// New returns a controller that has not yet called the API server.
func New(options Options, api *kube.Client, log *zap.Logger) (c *Controller, err error) {
	c = &Controller{
		options: options, api: api, log: log, metrics: newMetrics(), tried: map[attempt]time.Time{}, owed: map[types.NamespacedName]gonePod{},
		deletions: rate.NewLimiter(rate.Limit(options.DeletionsPerSecond), max(1, int(options.DeletionsPerSecond*sweepInterval.Seconds()))),
	}
	c.fleet, err = api.NewFleet(c.noteGone, log)
	return c, err
}

func nameOf(pod *kube.PodDigest) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

func (c *Controller) noteGone(pod *kube.PodDigest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.owed, func(_ types.NamespacedName, gone gonePod) bool { return time.Since(gone.at) > undoMemory })
	if pod.UndoOwed && pod.Owner != "ReplicaSet" { // whose pods never come back by name
		c.owed[nameOf(pod)] = gonePod{pod.UID, time.Now()}
	}
}

func (c *Controller) owesUndo(pod *kube.PodDigest) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	gone, ok := c.owed[nameOf(pod)]
	return ok && gone.uid != pod.UID && !pod.UndoOwed
}

func (c *Controller) carryUndo(ctx context.Context, a action) error {
	err := c.api.SetCondition(ctx, a.pod.Ref(), kube.Condition{Type: podspec.UndoOwed, Holds: true, Reason: podspec.Replaced, Message: a.why})
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.owed, nameOf(a.pod))
	}
	return err
}

// lead sweeps and surges until ctx ends.
func (c *Controller) lead(ctx context.Context) {
	c.log.Info("leading", zap.Bool("dryRun", c.options.DryRun))
	c.metrics.leader.Set(1)
	defer c.metrics.leader.Set(0)
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		(&surger{options: c.options, api: c.api, fleet: c.fleet, deletions: c.deletions, record: c.record}).run(ctx)
	})
	for still := false; ctx.Err() == nil; {
		if c.fleet.Synced() {
			if now := c.sweep(ctx); now != still {
				c.log.Warn("the share of nodes that are not ready has crossed the limit", zap.Bool("standingStill", now))
				still = now
			}
		}
		select {
		case <-time.After(sweepInterval):
		case <-ctx.Done():
		}
	}
}

// sweep acts for at most one interval, so that no action is older than that.
func (c *Controller) sweep(ctx context.Context) (standingStill bool) {
	began, nodes := time.Now(), c.fleet.Nodes()
	actions := c.options.decide(began, nodes, c.fleet.Pods(), c.owesUndo)
	standingStill = c.options.partitioned(nodes)
	c.metrics.standstill.Set(map[bool]float64{true: 1}[standingStill])
	c.metrics.pending.Set(float64(len(actions)))

	wanted := map[attempt]time.Time{}
	for _, a := range actions {
		key := attempt{kind: a.kind}
		if a.pod != nil {
			key.uid = a.pod.UID
		} else {
			key.uid = a.node.UID
		}
		last, again := c.tried[key]
		due := !again || (time.Since(last) > repeatAfter && !c.options.DryRun)
		if due && time.Since(began) < sweepInterval && ctx.Err() == nil && (c.options.DryRun || !a.kind.destroys() || c.deletions.Allow()) {
			c.carryOut(ctx, a)
			last, again = time.Now(), true
		}
		if again {
			wanted[key] = last
		}
	}
	c.tried = wanted
	return standingStill
}

func (c *Controller) carryOut(ctx context.Context, a action) {
	var err error
	if !c.options.DryRun {
		err = c.act(ctx, a)
	}
	c.record(ctx, a, err)
}

// record counts and logs an action, and writes an Event if it was done.
func (c *Controller) record(ctx context.Context, a action, err error) {
	result := "done"
	if err != nil {
		result = "failed"
	} else if c.options.DryRun {
		result = "dry-run"
	}
	c.metrics.actions.WithLabelValues(string(a.kind), result).Inc()
	c.log.Info(string(a.kind), zap.String("subject", a.subject()), zap.String("why", a.why), zap.String("result", result), zap.Error(err))
	if result != "done" {
		return
	}
	event := kube.Event{Reason: string(a.kind), Message: a.why}
	if a.pod != nil {
		event.Pod = a.pod.Ref()
	} else {
		event.Node = a.node.Name
	}
	if err := c.api.WriteEvent(ctx, event); err != nil {
		c.log.Warn("cannot write an Event", zap.Error(err))
	}
}

// act names each pod by its UID, and so never reaches a successor.
func (c *Controller) act(ctx context.Context, a action) error {
	switch a.kind {
	case untaint, taint:
		return c.api.SetOutOfService(ctx, a.node, a.kind == taint)
	case openGate:
		return c.api.SetCondition(ctx, a.pod.Ref(), kube.OpenGate(a.pod.ResourceVersion))
	case carryUndo:
		return c.carryUndo(ctx, a)
	case release:
		// The watch may lag behind a node that has come back.
		node, err := c.api.Node(ctx, a.pod.Node)
		if err != nil {
			return err
		} else if c.options.stranded(time.Now(), a.pod, node) == "" {
			return errors.New("its node has changed")
		}
		if a.pod.Phase != corev1.PodSucceeded && a.pod.Phase != corev1.PodFailed {
			if err := c.api.Abandon(ctx, a.pod.Ref(), a.why); err != nil {
				return err
			}
		}
	}
	return c.api.Delete(ctx, a.pod.Ref())
}

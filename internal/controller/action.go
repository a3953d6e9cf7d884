package controller

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/controller/fleet"
	"github.com/winddown-dev/winddown/internal/kube"
)

// kind is an action's, in order of urgency. It is also its Event's reason.
type kind string

const (
	untaint   kind = "BackInService"
	openGate  kind = "GateOpened"
	carryUndo kind = "UndoCarriedOver"
	release   kind = "StrandedPodReleased"
	taint     kind = "OutOfService"
	sweep     kind = "ShutdownDebrisDeleted"

	// These are decided in surge.go, and do not wait for a sweep.
	beginSurge   kind = "Surged"
	declineSurge kind = "SurgeDeclined"
	finishSurge  kind = "SurgedPodEvicted"
	undoSurge    kind = "SurgeUndone"
)

var kinds = []kind{untaint, openGate, carryUndo, release, taint, sweep}

// destroys reports whether k can lead to a pod's deletion.
func (k kind) destroys() bool { return k == release || k == taint || k == sweep || k == finishSurge }

// action is on a pod or, if that is nil, on a node.
type action struct {
	kind kind
	pod  *fleet.PodDigest
	node *fleet.NodeDigest
	why  string
}

func (a action) subject() string {
	if a.pod == nil {
		return "node " + a.node.Name
	}
	return a.pod.Namespace + "/" + a.pod.Name
}

// recorder tells of actions.
type recorder struct {
	api     *kube.Client
	actions *prometheus.CounterVec
	dryRun  bool
	log     *zap.Logger
}

// record counts and logs an action, and writes an Event if it was done.
func (r recorder) record(ctx context.Context, a action, err error) {
	result := "done"
	if err != nil {
		result = "failed"
	} else if r.dryRun {
		result = "dry-run"
	}
	r.actions.WithLabelValues(string(a.kind), result).Inc()
	r.log.Info(string(a.kind), zap.String("subject", a.subject()), zap.String("why", a.why), zap.String("result", result), zap.Error(err))
	if result != "done" {
		return
	}
	event := kube.Event{Reason: string(a.kind), Message: a.why}
	if a.pod != nil {
		event.Pod = a.pod.Ref()
	} else {
		event.Node = a.node.Name
	}
	if err := r.api.WriteEvent(ctx, event); err != nil {
		r.log.Warn("cannot write an Event", zap.Error(err))
	}
}

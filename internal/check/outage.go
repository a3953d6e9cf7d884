package check

import (
	"context"
	"fmt"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/shutdown/replace"
)

var serviceOutage = api.Rule{
	ID: replace.OutageFinding, Severity: api.Error,
	Summary: "A Service would have no endpoint for a time.",
	Detail: "All of its ready endpoints are on this node, and none of those pods can be replaced before it stops. A pod can be if it belongs to a Deployment that allows an extra pod, " +
		"another node has room for it, and the shutdown's budget leaves it the time to turn ready. The cluster's only API server counts as well, and so does a member of etcd that its quorum cannot spare.",
}

// findOutages names each Service once, by the first of its pods.
func (r *reboot) findOutages(ctx context.Context) {
	type service struct{ namespace, name string }
	settled := map[service]bool{}
	for _, p := range r.pods {
		for _, name := range p.Move.Last() {
			if p.isReplacedInTime() {
				settled[service{p.Spec.Namespace, name}] = true
			}
		}
	}
	for _, p := range r.pods {
		var names []string
		for _, name := range p.Move.Last() {
			if s := (service{p.Spec.Namespace, name}); !settled[s] {
				names, settled[s] = append(names, name), true
			}
		}
		if len(names) > 0 {
			r.addOutage(ctx, p, "Service "+api.Some(names))
		}
	}
}

func (p *pod) isReplacedInTime() bool { return p.why == "" && p.startup < p.patience }

func (r *reboot) addOutage(ctx context.Context, p *pod, services string) {
	message := fmt.Sprintf("%s would have no endpoint until this pod's replacement is ready, as %s.", services, p.why)
	remedy := "Run a second replica on another node. To accept the outage, annotate the pod:\n" + silence(serviceOutage)
	if p.fate != api.Moves {
		message = fmt.Sprintf("%s would have no endpoint until the node is back, as %s.", services, p.why)
	} else if p.why == "" {
		message = fmt.Sprintf("%s would have no endpoint for a time: this pod's replacement needs about %s to turn ready, and winddown's time budget lets it wait only %s.",
			services, api.SecondsOf(p.startup), api.SecondsOf(p.patience))
		enough := max(r.Policy.Budget, p.Containers.Grace+time.Minute) + 2*p.startup
		remedy = fmt.Sprintf("Use \"winddown reboot\", which can wait longer, or set this in winddown's config:\nbudget: %.0fs", enough.Seconds())
	}
	r.add(serviceOutage, p, r.anotherIsAway() || r.hasUnreadySibling(ctx, p), message, remedy)
}

func (r *reboot) anotherIsAway() bool { return r.away > one(!kube.IsUp(r.node)) }

func (r *reboot) hasUnreadySibling(ctx context.Context, p *pod) bool {
	n := r.namespace(ctx, p.Spec.Namespace)
	if n.unready == nil {
		pods, err := r.PodsIn(ctx, p.Spec.Namespace)
		r.note(err)
		n.unready = map[string]bool{}
		for i := range pods {
			if pod := &pods[i]; !podspec.IsFinished(pod) && (!podspec.IsReady(pod) || pod.DeletionTimestamp != nil) {
				n.unready[podspec.Workload(pod)] = true
			}
		}
	}
	return n.unready[podspec.Workload(p.Spec)]
}

// Package demo runs the real controller in a cluster, and the real agent on a node, that exist only in memory.
//
// It touches a temporary directory, and a port on loopback.
package demo

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/fakecluster"
)

// Fleet is a small cluster with a node that is not safe to reboot.
type Fleet struct{ cluster *fakecluster.Cluster }

// FleetStory says what NewFleet makes.
const FleetStory = `This cluster exists only in memory, around the real controller. Its five nodes
boot in 2s. They run two Deployments, a database with a member on n1 and on n2,
and a legacy server whose only pod has its data on n5.`

// NewFleet has the nodes and workloads of FleetStory.
func NewFleet() Fleet {
	c := fakecluster.New(5)
	c.BootTime, c.Spreads = 2*time.Second, true
	c.Deploy(&fakecluster.Workload{Name: "web", Startup: time.Second}, "n1", "n3")
	c.Deploy(&fakecluster.Workload{Name: "api", Startup: time.Second}, "n4")
	c.Deploy(&fakecluster.Workload{Name: "db", Startup: time.Second, Pinned: true, Budgeted: true}, "n1", "n2")
	c.Deploy(&fakecluster.Workload{Name: "legacy", Pinned: true}, "n5")
	for _, m := range c.Machines { // as an earlier reboot would have shown
		c.Records[m.Node.Name] = &resource.NodeShutdown{
			ObjectMeta: metav1.ObjectMeta{Name: m.Node.Name}, Status: resource.Status{Stage: api.StageIdle, BootSeconds: int64(c.BootTime.Seconds())},
		}
	}
	return Fleet{c}
}

// Check judges each node on its own.
func (f Fleet) Check() (api.RebootCheck, error) {
	return check.Run(f.cluster.Snapshot(), check.Query{})
}

// Roll reboots all nodes, up to limit at a time, and calls each as it goes. It also returns the
// workloads that had too few ready pods at any time.
func (f Fleet) Roll(ctx context.Context, limit int32, each func(*resource.Roll) error) (_ *resource.Roll, interrupted []string, _ error) {
	r := f.cluster.Apply(resource.RollSpec{AllNodes: true, MaxUnavailable: new(intstr.FromInt32(limit))})
	for !r.Status.Phase.IsOver() {
		if !clock.Sleep(ctx, fakecluster.Tick) {
			return nil, nil, ctx.Err()
		}
		if err := f.cluster.Reconcile(ctx); err != nil {
			return nil, nil, err
		}
		f.cluster.Advance()
		if err := each(r); err != nil {
			return nil, nil, err
		}
	}
	return r, slices.Sorted(maps.Keys(f.cluster.Harm)), nil
}

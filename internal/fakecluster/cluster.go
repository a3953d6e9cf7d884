// Package fakecluster is a cluster in memory around the real controller. It plays Kubernetes'
// controllers, the scheduler and the agents, and notes what a client or a quorum would have suffered.
//
// It touches nothing.
package fakecluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/controller/turns"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	corev1 "k8s.io/api/core/v1"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
)

const (
	// Tick is how often a cluster is meant to advance.
	Tick        = 500 * time.Millisecond
	startupTime = 5 * time.Second
	stopTime    = 3 * time.Second
)

// Cluster changes only in its methods, which are for one goroutine.
type Cluster struct {
	Machines  []*Machine
	Workloads []*Workload
	Records   map[string]*resource.NodeShutdown
	Rolls     []*resource.Roll

	// Limit is the controller's --max-unavailable.
	Limit intstr.IntOrString
	// Server is the node of the only API server, if it has one.
	Server   string
	BootTime time.Duration
	// Spreads has the scheduler look further than the first node that fits.
	Spreads bool
	// Autoscaled only says that the cluster autoscaler runs.
	Autoscaled bool
	// NoController leaves the nodes to the caller.
	NoController bool
	// Fails, if set, picks the writes that fail, and says whether each lands all the same.
	Fails func() (fails, lands bool)

	// Interrupted has the Jobs' pods that a fence has stopped.
	Interrupted []string
	// Harm has what was lost, and MostOut how many nodes were stopping or off at once.
	Harm    map[string]bool
	MostOut int
	// ByNode is an index, which has to be set to nil after any change to which pods are where.
	ByNode map[string][]*corev1.Pod

	queue *turns.Queue
	// mu is for the controller, which writes from several goroutines.
	mu      sync.Mutex
	version int
}

// New has the nodes n1, n2 and so on.
func New(nodes int) *Cluster {
	c := &Cluster{Limit: intstr.FromString("100%"), Records: map[string]*resource.NodeShutdown{}, BootTime: 150 * time.Second, Harm: map[string]bool{}}
	for i := range nodes {
		node := NewNode(fmt.Sprint("n", i+1), "a")
		node.Status.Addresses = []corev1.NodeAddress{{Address: node.Name}}
		c.Machines = append(c.Machines, &Machine{Node: node})
	}
	return c
}

// Restart replaces the controller with one that knows only what the API server has.
func (c *Cluster) Restart() {
	c.queue = &turns.Queue{
		Scheduler: turns.Scheduler{Limits: turns.Limits{MaxUnavailable: c.Limit, BootTimeout: 15 * time.Minute}}, Client: apiServer{cluster: c}, Log: zap.NewNop(),
		Surge: c.surge, Evict: func(_ context.Context, pod *corev1.Pod) error { return c.Evict(pod) },
		Snapshot: func(context.Context) turns.Snapshot { return c.Snapshot() }, Stages: gauges("stage"),
		Rolls: turns.RollMetrics{Phase: gauges("roll", "phase"), Nodes: gauges("roll", "state"), ExpectedEnd: gauges("roll")},
	}
}

func gauges(labels ...string) *prometheus.GaugeVec {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "unserved"}, labels)
}

// Reconcile has the controller make one pass, unless it or its API server is away. It evicts an
// operator's pods in the background, which a caller that has such pods has to wait for.
func (c *Cluster) Reconcile(ctx context.Context) error {
	if c.queue == nil {
		c.Restart()
	}
	if c.Machine(c.Server).Phase == Off || c.NoController {
		return nil
	}
	_, err := c.queue.Reconcile(ctx, reconcile.Request{})
	return err
}

// Advance has everything but the controller do what is due.
func (c *Cluster) Advance() {
	out := 0
	for _, m := range c.Machines {
		if m.step(c); m.Phase == Stopping || m.Phase == Off || m.IsBroken() {
			out++
		}
	}
	c.MostOut = max(c.MostOut, out)
	for _, l := range c.Workloads {
		if c.reconcile(l); l.Runs == 0 && !l.Daemon && l.Ready() < l.Needs {
			c.Harm[l.Name] = true
		}
	}
}

// Snapshot is a cluster as the controller and "winddown check" read it.
type Snapshot interface {
	turns.Snapshot
	check.Snapshot
}

// Snapshot follows the cluster as it changes.
func (c *Cluster) Snapshot() Snapshot { return snapshot{c} }

// Machine is zero if there is none of that name.
func (c *Cluster) Machine(name string) *Machine {
	if i := slices.IndexFunc(c.Machines, func(m *Machine) bool { return m.Node.Name == name }); i >= 0 {
		return c.Machines[i]
	}
	return &Machine{}
}

// PodsOn returns the pods of a node.
func (c *Cluster) PodsOn(node string) []*corev1.Pod {
	if c.ByNode == nil {
		c.ByNode = map[string][]*corev1.Pod{}
		for _, pod := range (snapshot{c}).PodsIn("") {
			c.ByNode[pod.Spec.NodeName] = append(c.ByNode[pod.Spec.NodeName], pod)
		}
	}
	return slices.Clone(c.ByNode[node])
}

// Stage is that of the node's NodeShutdown.
func (c *Cluster) Stage(node string) api.Stage {
	if record := c.Records[node]; record != nil {
		return record.Status.Stage
	}
	return ""
}

// Apply creates a Roll. What it returns follows the stored one.
func (c *Cluster) Apply(spec resource.RollSpec) *resource.Roll {
	r := &resource.Roll{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("roll-", len(c.Rolls)+1), CreationTimestamp: metav1.Now()}}
	c.Rolls = append(c.Rolls, r)
	c.Edit(r, func(s *resource.RollSpec) { *s = spec })
	return r
}

// Edit changes the spec of a stored Roll.
func (c *Cluster) Edit(r *resource.Roll, change func(*resource.RollSpec)) {
	change(&r.Spec)
	c.version++
	if r.Generation, r.ResourceVersion = r.Generation+1, fmt.Sprint(c.version); c.queue != nil {
		c.queue.ForgetRolls()
	}
}

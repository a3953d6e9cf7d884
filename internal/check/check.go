// Package check says what a reboot of a node would break. It decides how each pod leaves
// with the code that a shutdown uses, and walks the same graph. To that it adds what a
// shutdown finds out only by trying: whether a replacement has a node to go to.
//
// It touches nothing but the [Cluster] that it reads.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/policy/schedule"
	"github.com/winddown-dev/winddown/internal/shutdown/replace"
)

// Cluster is what a check reads. See [kube.View].
type Cluster interface {
	schedule.Pods
	Preload(ctx context.Context) error
	Nodes(ctx context.Context) ([]*corev1.Node, error)
	Services(ctx context.Context, namespace string) ([]corev1.Service, error)
	EndpointSlices(ctx context.Context, namespace string) ([]discoveryv1.EndpointSlice, error)
	Budgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error)
	Job(ctx context.Context, namespace, name string) (*batchv1.Job, error)
	ReplacementOf(ctx context.Context, pod *corev1.Pod) (kube.Replacement, error)
	VolumeOf(ctx context.Context, namespace, claim string) (corev1.PersistentVolumeSpec, error)
}

// Query picks the nodes that have one of Names, if there are any, and match Selector.
type Query struct {
	Names    []string
	Selector labels.Selector
	// Settings, if set, replaces what the nodes have published. An agent knows its own better.
	Settings *Settings
	// MoreTime is added to the budget, for a shutdown that logind does not limit.
	MoreTime time.Duration
}

// preloadFrom is how many nodes make listing the whole cluster cheaper than asking about each pod.
const preloadFrom = 4

// Run returns the verdicts, the worst first. With an error, nothing can be told.
func Run(ctx context.Context, cluster Cluster, q Query) (api.RebootCheck, error) {
	all, err := cluster.Nodes(ctx)
	if err != nil {
		return api.RebootCheck{}, err
	}
	picked, err := q.pick(all)
	if err == nil && len(picked) >= preloadFrom {
		err = cluster.Preload(ctx)
	}
	c := newChecker(cluster, all, q)
	c.note(err)
	var verdicts []api.NodeCheck
	for _, node := range picked {
		if c.note(ctx.Err()); c.err == nil {
			verdicts = append(verdicts, c.check(ctx, node))
		}
	}
	if c.err != nil {
		return api.RebootCheck{}, c.err
	}
	slices.SortFunc(verdicts, func(a, b api.NodeCheck) int {
		return cmp.Or(len(b.Errors())-len(a.Errors()), len(b.Findings)-len(a.Findings), cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.Name, b.Name))
	})
	return api.NewRebootCheck(verdicts...), nil
}

func (q Query) pick(all []*corev1.Node) (picked []*corev1.Node, _ error) {
	found := map[string]bool{}
	for _, name := range q.Names {
		found[name] = false
	}
	for _, node := range all {
		_, named := found[node.Name]
		if named {
			found[node.Name] = true
		}
		if (named || len(q.Names) == 0) && (q.Selector == nil || q.Selector.Matches(labels.Set(node.Labels))) {
			picked = append(picked, node)
		}
	}
	if i := slices.IndexFunc(q.Names, func(name string) bool { return !found[name] }); i >= 0 {
		return nil, fmt.Errorf("the cluster has no node %q", q.Names[i])
	} else if len(picked) == 0 {
		return nil, errors.New("no node of the cluster matches")
	}
	return picked, nil
}

// checker keeps what the nodes of one check share. After a read has failed, it goes on with
// empty answers until the end of that node, and Run discards them.
type checker struct {
	Cluster
	query     Query
	scheduler *schedule.Cluster
	// takers counts the nodes that are open to workloads, and away those that are cordoned or not ready.
	takers, away int
	// leaving has the nodes that are shutting down. Their pods may look ready for a while yet.
	leaving    map[string]bool
	nodes      []*corev1.Node
	namespaces map[string]*namespace
	settings   map[string]Settings // by their published text
	err        error
}

func newChecker(cluster Cluster, nodes []*corev1.Node, q Query) *checker {
	c := &checker{Cluster: cluster, query: q, scheduler: schedule.New(nodes, cluster), nodes: nodes}
	c.leaving, c.namespaces, c.settings = map[string]bool{}, map[string]*namespace{}, map[string]Settings{}
	for _, node := range nodes {
		c.takers, c.away = c.takers+one(kube.TakesPods(node)), c.away+one(!kube.IsUp(node))
		if kube.IsShuttingDown(node) {
			c.leaving[node.Name] = true
		}
	}
	return c
}

func one(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func (c *checker) note(err error) { c.err = cmp.Or(c.err, err) }

type namespace struct {
	replace.Namespace
	// unready has the workloads with a pod that is not ready. It is nil until it is needed.
	unready map[string]bool
	// leavers has the nodes of each budget's healthy pods that are about to stop. It is nil until it is needed.
	leavers map[*policyv1.PodDisruptionBudget][]string
}

func (c *checker) namespace(ctx context.Context, name string) *namespace {
	if c.namespaces[name] == nil {
		services, servicesErr := c.Services(ctx, name)
		endpoints, endpointsErr := c.EndpointSlices(ctx, name)
		budgets, budgetsErr := c.Budgets(ctx, name)
		c.note(cmp.Or(servicesErr, endpointsErr, budgetsErr))
		c.namespaces[name] = &namespace{Namespace: replace.NewNamespace(services, c.withLeaversTerminating(endpoints), budgets)}
	}
	return c.namespaces[name]
}

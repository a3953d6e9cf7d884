// Package schedule tells whether the scheduler could place the replacements of a node's
// pods on the other nodes. It applies the hard rules of the default scheduler: node
// selectors and affinity, taints, the zones of volumes, requests, host ports, pod affinity
// and topology spread. It counts on neither preemption nor an autoscaler.
//
// It touches nothing but the [Pods] that it is given.
package schedule

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/labelindex"
)

// Pods lists a cluster's. See package kube.
type Pods interface {
	PodsOn(ctx context.Context, node string) ([]corev1.Pod, error)
	PodsIn(ctx context.Context, namespace string) ([]corev1.Pod, error)
}

// Cluster reads a node's or a namespace's pods when a placement first depends on them.
type Cluster struct {
	pods           Pods
	nodes          []*node
	byName         map[string]*node
	pools          map[string]*pool
	residents      labelindex.Objects[*resident]
	namespacesRead map[string]bool
}

// New takes all of a cluster's Nodes.
func New(nodes []*corev1.Node, pods Pods) *Cluster {
	c := &Cluster{pods: pods, byName: map[string]*node{}, pools: map[string]*pool{}, residents: labelindex.Objects[*resident]{}, namespacesRead: map[string]bool{}}
	for _, object := range nodes {
		n := &node{Node: object}
		c.nodes, c.byName[object.Name] = append(c.nodes, n), n
	}
	return c
}

// Departure is one node leaving. Each replacement that it places takes room from the next.
type Departure struct {
	*Cluster
	leaving *node
	placed  []*resident
	// rooms has those that have changed.
	rooms map[*node]*room
}

// Without begins the departure of a node.
func (c *Cluster) Without(name string) *Departure {
	return &Departure{Cluster: c, leaving: c.byName[name], rooms: map[*node]*room{}}
}

// Request asks for a pod's replacement.
type Request struct {
	Pod *corev1.Pod
	// Volumes has the node affinity of each of its volumes that has one.
	Volumes []*corev1.NodeSelector
	// Beside means that the node's own pods still exist, and count for anti-affinity.
	Beside bool
}

// Place returns why no other node can take the replacement, or is empty.
func (d *Departure) Place(ctx context.Context, r Request) (why string, _ error) {
	if tolerates(r.Pod.Spec.Tolerations, cordon) {
		return "it tolerates a cordon, so its replacement may be put on this node again", nil
	}
	rules, err := d.rulesFor(ctx, r)
	if err != nil {
		return "", err
	}
	needs, obstacles := needsOf(r.Pod), map[string]bool{}
	var last string
	for _, n := range d.pool(wishesOf(r)).nodes {
		if n == d.leaving {
			continue
		}
		obstacle := rules.against(n)
		if obstacle == "" {
			if obstacle, err = d.admit(ctx, n, r.Pod, needs); obstacle == "" {
				return "", err
			}
		}
		if obstacle != last {
			obstacles[obstacle], last = true, obstacle
		}
	}
	if len(obstacles) == 0 {
		return "no other ready and schedulable node suits its node selector, tolerations and volumes", nil
	}
	return "no other node can take its replacement, because of " + strings.Join(slices.Sorted(maps.Keys(obstacles)), " and "), nil
}

// admit puts pod on n, or returns the obstacle.
func (d *Departure) admit(ctx context.Context, n *node, pod *corev1.Pod, needs needs) (obstacle string, _ error) {
	if n.room == nil {
		pods, err := d.pods.PodsOn(ctx, n.Name)
		if err != nil {
			return "", err
		}
		n.room = roomOn(n.Node, pods)
	}
	if obstacle = n.room.against(pod, needs); obstacle != "" { // in a full cluster, this spares the look-up below
		return obstacle, nil
	}
	room := d.rooms[n]
	if room == nil {
		room = n.room.clone()
	} else if obstacle = room.against(pod, needs); obstacle != "" {
		return obstacle, nil
	}
	room.add(pod, needs)
	d.rooms[n], d.placed = room, append(d.placed, &resident{pod.Namespace, pod.Labels, n, false})
	return "", nil
}

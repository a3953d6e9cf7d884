// Package inventory knows this node's pods. The runtime says what runs, but not which
// container is a sidecar, so its list is joined with specs from the API server, from
// files and from a cache on disk.
//
// It touches that cache, pods.json, and only reads the rest.
package inventory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/probes"
	"github.com/winddown-dev/winddown/runtime"
)

const refreshTimeout = 5 * time.Second

// Sources are the places to look for specs. Each is optional.
type Sources struct {
	// Files were named by the user, and win over the rest.
	Files []manifest.Pod
	// API returns the node's pods, and false until it has been told of them.
	API func() ([]*corev1.Pod, bool)
	// Identity has the node's name and the path of its static pods.
	Identity func() kubelet.Identity
	// StateDir holds the cache.
	StateDir string
}

// Inventory hands out snapshots of the node's pods.
type Inventory struct {
	runtime *runtime.Client
	sources Sources
	last    atomic.Pointer[[]Pod]

	mu       sync.Mutex
	static   staticFiles
	cache    *cache
	networks map[string]runtime.Network // by sandbox ID
	started  map[string]time.Time       // by container ID
	deleted  map[string]time.Time       // by pod UID; zero if the API server has it as living
}

// New returns an Inventory that starts from the cache on disk.
func New(client *runtime.Client, sources Sources, log *zap.Logger) *Inventory {
	return &Inventory{runtime: client, sources: sources, static: staticFiles{log: log}, cache: loadCache(sources.StateDir, log)}
}

// Refresh asks the runtime, and returns the pods by namespace and name. With an error
// come the pods that it last returned, since containers outlive a runtime that is down.
func (inv *Inventory) Refresh(ctx context.Context) ([]Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	sandboxes, err := inv.runtime.Sandboxes(ctx)
	if err != nil {
		if last := inv.last.Load(); last != nil {
			return slices.Clone(*last), err
		}
		return nil, err
	}
	byUID := map[string][]runtime.Sandbox{}
	for _, s := range sandboxes {
		if s.Ready || slices.ContainsFunc(s.Containers, func(c runtime.Container) bool { return c.Running }) {
			byUID[cmp.Or(s.UID, s.ID)] = append(byUID[cmp.Or(s.UID, s.ID)], s)
		}
	}

	inv.mu.Lock()
	defer inv.mu.Unlock()
	specs := inv.specs()
	networks, started, deleted := inv.networks, inv.started, inv.deleted
	inv.networks, inv.started, inv.deleted = map[string]runtime.Network{}, map[string]time.Time{}, map[string]time.Time{}
	var pods []Pod
	for _, uid := range slices.Sorted(maps.Keys(byUID)) {
		newest := byUID[uid][len(byUID[uid])-1]
		newest.UID = uid
		p := specs.match(newest)
		p.Running, p.Latest = map[string]probes.Instance{}, map[string]string{}
		for _, s := range byUID[uid] {
			inv.addNetwork(ctx, &p, s, networks)
			inv.addContainers(ctx, &p, s, started)
		}
		inv.addDeletion(&p, deleted)
		pods = append(pods, p)
	}
	inv.cache.update(pods, specs.api, specs.synced)
	slices.SortStableFunc(pods, func(a, b Pod) int { return cmp.Compare(podspec.Key(a.Spec), podspec.Key(b.Spec)) })
	inv.last.Store(new(slices.Clone(pods)))
	return pods, nil
}

// Save writes the specs of the last Refresh to disk, if they have changed.
func (inv *Inventory) Save() error { return inv.cache.save() }

// addNetwork asks about a sandbox once. If that fails, the next Refresh asks again.
func (inv *Inventory) addNetwork(ctx context.Context, p *Pod, s runtime.Sandbox, known map[string]runtime.Network) {
	p.Sandboxes = append(p.Sandboxes, s.ID)
	network, ok := known[s.ID]
	if !ok {
		var err error
		if network, err = inv.runtime.Network(ctx, s.ID); err != nil {
			return
		}
	}
	inv.networks[s.ID], p.IPs = network, network.IPs
	p.Spec.Spec.HostNetwork = network.Host
}

func (inv *Inventory) addContainers(ctx context.Context, p *Pod, s runtime.Sandbox, known map[string]time.Time) {
	for _, c := range s.Containers {
		p.Latest[c.Name] = c.ID
		if !c.Running {
			continue
		}
		startedAt, ok := known[c.ID]
		if !ok {
			status, err := inv.runtime.Status(ctx, c.ID)
			startedAt, ok = status.StartedAt, err == nil
		}
		if ok {
			inv.started[c.ID] = startedAt
		}
		p.Running[c.Name] = probes.Instance{ID: c.ID, StartedAt: startedAt}
		podspec.AddRecorded(p.Spec, c.Name, c.Annotations)
	}
}

// addDeletion counts, as the kubelet does, from when a deletion was seen. Only if it
// was there at first sight does the wall clock, which may be wrong, have to tell.
func (inv *Inventory) addDeletion(p *Pod, known map[string]time.Time) {
	at, seen := known[p.UID()]
	switch deadline := p.Spec.DeletionTimestamp; {
	case deadline == nil && p.Source != FromAPI:
		return
	case deadline == nil:
		at = time.Time{}
	case !seen: // the timestamp is the request's time plus the grace, rounded down
		at = time.Now().Add(min(0, time.Until(deadline.Add(time.Second))-podspec.StrictGraph(p.Spec).Grace))
	case at.IsZero():
		at = time.Now()
	}
	inv.deleted[p.UID()], p.DeletedAt = at, at
}

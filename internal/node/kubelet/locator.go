package kubelet

import (
	"cmp"
	"context"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// searchInterval spaces out the searches on a node that has no kubelet.
	searchInterval = 2 * time.Second
	// searchTimeout is the longest that systemd, or the API server, holds a caller up.
	searchTimeout = time.Second
	// nameInterval spaces out the questions to an API server that does not answer.
	nameInterval = time.Minute
)

// Identity is what winddown borrows from the kubelet.
type Identity struct {
	NodeName, Kubeconfig, StaticPodPath string
	// PodUID is set if winddown runs in a pod. It then has credentials of its own,
	// and takes only the way to the API server from Route, the kubelet's kubeconfig.
	PodUID, Route string
	// APIServer replaces the address that a pod would use.
	APIServer string
}

// Locator completes an Identity from the running kubelet. At boot that may
// start after winddown, so it keeps looking until it has seen one.
type Locator struct {
	// Given has what the user set, which wins.
	Given Identity
	// Find returns the kubelet, whose PID is 0 if none runs.
	Find func(context.Context) (Process, error)
	// NodeNameOf returns the node that the credentials belong to, if any.
	NodeNameOf func(context.Context, Identity) (string, error)

	mu                   sync.Mutex
	found                *Identity
	name                 *string
	nextSearch, nextName time.Time
}

// Identity returns what is known so far.
func (l *Locator) Identity() Identity {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.found == nil && time.Now().After(l.nextSearch) {
		l.search()
	}
	id, found := l.Given, cmp.Or(l.found, &Identity{})
	id.StaticPodPath = cmp.Or(id.StaticPodPath, found.StaticPodPath)
	if id.PodUID == "" {
		id.Kubeconfig = cmp.Or(id.Kubeconfig, found.Kubeconfig)
	} else {
		id.Route = found.Kubeconfig
	}
	if id.NodeName == "" && l.name == nil && time.Now().After(l.nextName) {
		l.askName(id)
	}
	hostname, _ := os.Hostname() // the API server will refuse an empty name
	id.NodeName = cmp.Or(id.NodeName, *cmp.Or(l.name, new("")), strings.ToLower(cmp.Or(found.NodeName, hostname)))
	return id
}

func (l *Locator) search() {
	ctx, cancel := context.WithTimeout(context.Background(), searchTimeout)
	defer cancel()
	if p, _ := l.Find(ctx); p.PID != 0 { // until then, only the defaults apply
		config, _ := p.Config() // mirror pods stand in for manifests that cannot be found
		l.found = &Identity{
			NodeName:      p.Flag(p.Profile.NodeNameFlag),
			Kubeconfig:    p.reach(cmp.Or(p.Profile.Kubeconfig, p.path("kubeconfig"))),
			StaticPodPath: p.reach(cmp.Or(p.Profile.StaticPodPath, config.StaticPodPath)),
		}
		l.nextName = time.Time{}
	}
	l.nextSearch = time.Now().Add(searchInterval)
}

func (l *Locator) askName(id Identity) {
	ctx, cancel := context.WithTimeout(context.Background(), searchTimeout)
	defer cancel()
	if name, err := l.NodeNameOf(ctx, id); err == nil {
		l.name = &name
	}
	if l.nextName = time.Now().Add(searchInterval); ctx.Err() != nil {
		l.nextName = time.Now().Add(nameInterval)
	}
}

package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// searchInterval spaces out the searches on a node that has no kubelet.
	searchInterval = 2 * time.Second
	// firstSearchTimeout allows for the systemd of a busy node, as a command searches only once.
	firstSearchTimeout = 5 * time.Second
	// searchTimeout is the longest that a later search, or the API server, holds a caller up.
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
	process              Process
	name                 *string
	nextSearch, nextName time.Time
}

// Identity returns what is known so far.
func (l *Locator) Identity() Identity {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().After(l.nextSearch) && (l.found == nil || l.lostFiles()) {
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

// lostFiles is true once a kubelet has gone whose files only its own process led to.
func (l *Locator) lostFiles() bool {
	if !strings.HasPrefix(l.found.Kubeconfig, fmt.Sprintf("/proc/%d/", l.process.PID)) {
		return false
	}
	alive, _ := l.process.State()
	return !alive
}

func (l *Locator) search() {
	timeout := searchTimeout
	if l.nextSearch.IsZero() {
		timeout = firstSearchTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if p, _ := l.Find(ctx); p.PID != 0 { // until then, only the defaults apply
		l.found, l.process = new(p.Setup().Identity()), p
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

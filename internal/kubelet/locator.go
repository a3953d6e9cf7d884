package kubelet

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// searchInterval spaces out the scans of a node that has no kubelet.
const searchInterval = 2 * time.Second

// k3s passes its kubelet no command line, and keeps its files here.
const k3sAgentDir = "/var/lib/rancher/k3s/agent"

// Identity is what winddown borrows from the kubelet.
type Identity struct {
	NodeName, Kubeconfig, StaticPodPath string
}

// Locator completes an Identity from the running kubelet. At boot that may
// start after winddown, so it keeps looking until it has seen one.
type Locator struct {
	// Given has what the user set, which wins.
	Given Identity

	mu       sync.Mutex
	found    *Identity
	lastScan time.Time
}

// Identity returns what is known so far.
func (l *Locator) Identity() Identity {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.found == nil && time.Since(l.lastScan) > searchInterval {
		l.lastScan = time.Now()
		if kubelets, _ := Find(os.Getpid()); len(kubelets) > 0 { // without /proc, only the defaults apply
			l.found = new(kubelets[0].identity())
		}
	}
	found := cmp.Or(l.found, &Identity{})
	hostname, _ := os.Hostname() // the API server will refuse an empty name
	return Identity{
		NodeName:      cmp.Or(l.Given.NodeName, strings.ToLower(cmp.Or(found.NodeName, hostname))),
		Kubeconfig:    cmp.Or(l.Given.Kubeconfig, found.Kubeconfig),
		StaticPodPath: cmp.Or(l.Given.StaticPodPath, found.StaticPodPath),
	}
}

func (p Process) identity() Identity {
	if len(p.Args) > 0 && strings.HasPrefix(filepath.Base(p.Args[0]), "k3s") {
		return Identity{p.Flag("node-name"), k3sAgentDir + "/kubelet.kubeconfig", k3sAgentDir + "/pod-manifests"}
	}
	config, _ := p.Config() // mirror pods stand in for manifests that cannot be found
	return Identity{p.Flag("hostname-override"), p.path("kubeconfig"), config.StaticPodPath}
}

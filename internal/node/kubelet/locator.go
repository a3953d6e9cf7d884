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
	id := l.Given
	id.NodeName = cmp.Or(id.NodeName, strings.ToLower(cmp.Or(found.NodeName, hostname)))
	id.StaticPodPath = cmp.Or(id.StaticPodPath, found.StaticPodPath)
	if id.PodUID == "" {
		id.Kubeconfig = cmp.Or(id.Kubeconfig, found.Kubeconfig)
	} else {
		id.Route = found.Kubeconfig
	}
	return id
}

func (p Process) identity() Identity {
	if len(p.Args) > 0 && strings.HasPrefix(filepath.Base(p.Args[0]), "k3s") {
		return Identity{NodeName: p.Flag("node-name"), Kubeconfig: p.reach(k3sAgentDir + "/kubelet.kubeconfig"), StaticPodPath: p.reach(k3sAgentDir + "/pod-manifests")}
	}
	config, _ := p.Config() // mirror pods stand in for manifests that cannot be found
	return Identity{NodeName: p.Flag("hostname-override"), Kubeconfig: p.reach(p.path("kubeconfig")), StaticPodPath: p.reach(config.StaticPodPath)}
}

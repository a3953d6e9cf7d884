// Package cluster makes a shutdown's calls to the API server. None needs more than the
// kubelet's own rights, and the right to read the controller's answers.
//
// It touches this node's Node, Lease and pods, and reads their Services, claims and volumes.
package cluster

import "github.com/winddown-dev/winddown/internal/kube"

// Cluster is the API server, as one node sees it.
type Cluster struct {
	*kube.Client
	Marks
	Pods
	*Services
	Controller
}

// New makes no call.
func New(client *kube.Client) *Cluster {
	return &Cluster{client, Marks{client}, Pods{client}, &Services{client: client}, Controller{client}}
}

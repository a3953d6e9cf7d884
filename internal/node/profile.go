// Package node describes this machine: how its kubelet is laid out. The packages below
// it act on the machine's processes and mounts.
//
// It touches nothing.
package node

// Profile holds what differs between the layouts of nodes.
type Profile struct {
	// PausesNetwork means that the kubelet's process is also the node's proxy and its
	// way to the API server, as on k3s. The fence then pauses all three.
	PausesNetwork bool
}

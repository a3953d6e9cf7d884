// Package node describes this machine: how its kubelet is laid out. The packages below
// it act on the machine's processes and mounts.
//
// It touches nothing.
package node

import "slices"

// Profile holds what differs between the layouts of nodes. What it leaves empty comes
// from the kubelet's command line.
type Profile struct {
	// Processes are the names that the kubelet's process may have.
	Processes []string
	// Units are the services whose main process is the kubelet, or its parent. In a
	// service of any other name, the kubelet has to be the main process.
	Units []string
	// Socket is the runtime's.
	Socket string
	// Kubeconfig has the kubelet's credentials, and StaticPodPath its manifests.
	Kubeconfig, StaticPodPath string
	// NodeNameFlag is the flag that names the node.
	NodeNameFlag string
	// PausesNetwork means that the kubelet's process is also the node's proxy and its
	// way to the API server, as on k3s. The fence then pauses all three.
	PausesNetwork bool
}

// profiles has one entry for each layout. A new distribution needs nothing else.
var profiles = []Profile{
	{ // a kubelet of its own, started by systemd, a wrapper script, RKE2 or k0s
		Processes:    []string{"kubelet"},
		Units:        []string{"kubelet.service", "rke2-server.service", "rke2-agent.service", "k0sworker.service", "k0scontroller.service"},
		NodeNameFlag: "hostname-override",
	},
	{ // MicroK8s
		Processes:    []string{"kubelite"},
		Units:        []string{"snap.microk8s.daemon-kubelite.service"},
		NodeNameFlag: "hostname-override",
	},
	{ // k3s passes its kubelet no command line
		Processes:     []string{"k3s", "k3s-server", "k3s-agent"},
		Units:         []string{"k3s.service", "k3s-agent.service"},
		Socket:        "/run/k3s/containerd/containerd.sock",
		Kubeconfig:    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
		StaticPodPath: "/var/lib/rancher/k3s/agent/pod-manifests",
		NodeNameFlag:  "node-name",
		PausesNetwork: true,
	},
}

// ProfileOf returns the layout whose kubelet has that process name. For any other
// name it returns the usual layout, and false.
func ProfileOf(process string) (Profile, bool) {
	i := slices.IndexFunc(profiles, func(p Profile) bool { return slices.Contains(p.Processes, process) })
	return profiles[max(i, 0)], i >= 0
}

// Package node describes this machine: how its kubelet is laid out. The packages below
// it act on the machine's processes and mounts.
//
// It touches nothing but the firmware's name for the machine, which it reads.
package node

import "slices"

// Profile holds what differs between the layouts of nodes.
type Profile struct {
	// Processes are the names that the kubelet's process may have.
	Processes []string
	// Units are the services that run the kubelet, as their main process or below it. In
	// a service of any other name, the kubelet has to be the main process.
	Units []string
	// Socket is the runtime's, and Kubeconfig has the kubelet's credentials. They apply
	// where the kubelet's flags and config name none.
	Socket, Kubeconfig string
	// Rancher is "k3s" or "rke2". Both work the kubelet's flags out from their own.
	Rancher string
	// ArgsFile has the kubelet's flags, if the command line does not.
	ArgsFile string
	// PausesNetwork means that the kubelet's process is also the node's proxy and its
	// way to the API server, as on k3s. The fence then pauses all three.
	PausesNetwork bool
}

// Profiles has one entry for each layout. The first is a kubelet with a service of its own.
var Profiles = []Profile{
	{Processes: []string{"kubelet"}, Units: []string{"kubelet.service"}},
	{
		Processes:     []string{"k3s", "k3s-server", "k3s-agent"},
		Units:         []string{"k3s.service", "k3s-agent.service"},
		Socket:        "/run/k3s/containerd/containerd.sock",
		Rancher:       "k3s",
		PausesNetwork: true,
	},
	{
		Processes: []string{"kubelet"},
		Units:     []string{"rke2-server.service", "rke2-agent.service"},
		Socket:    "/run/k3s/containerd/containerd.sock",
		Rancher:   "rke2",
	},
	{
		Processes: []string{"kubelet"},
		Units:     []string{"k0sworker.service", "k0scontroller.service"},
		Socket:    "/run/k0s/containerd.sock",
	},
	{
		Processes:     []string{"kubelite"},
		Units:         []string{"snap.microk8s.daemon-kubelite.service"},
		Socket:        "/var/snap/microk8s/common/run/containerd.sock",
		Kubeconfig:    "/var/snap/microk8s/current/credentials/kubelet.config",
		ArgsFile:      "/var/snap/microk8s/current/args/kubelet",
		PausesNetwork: true,
	},
}

// ProfileOf returns the first layout whose kubelet has that process name. For any other
// name it returns the usual layout, and false.
func ProfileOf(process string) (Profile, bool) {
	i := slices.IndexFunc(Profiles, func(p Profile) bool { return slices.Contains(p.Processes, process) })
	return Profiles[max(i, 0)], i >= 0
}

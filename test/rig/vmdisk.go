//go:build linux

package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/test/actors"
)

// writeImage lays the rig's files over a copy of the system, and packs the result.
func (m *vm) writeImage() {
	n := m.node
	m.onHost("cp", "-a", "--reflink=auto", m.system+"/.", n.disk)
	for _, dir := range []string{"rig", "var/log/journal", "etc/kubernetes/manifests", actors.LogDir} {
		require.NoError(n.t, os.MkdirAll(filepath.Join(n.disk, dir), 0o755))
	}
	m.writeSystem()
	m.writeContainerd()
	m.writeKubelet()
	for path, content := range n.options.Files {
		n.Write(path, content)
	}
	m.onHost("mke2fs", "-q", "-t", "ext4", "-d", n.disk, m.image, "6G")
}

func (m *vm) onHost(command ...string) {
	output, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	require.NoError(m.node.t, err, "%s\n%s", command, output)
}

func (m *vm) writeSystem() {
	n := m.node
	// These came from the host, where they may be links.
	for _, name := range []string{"hostname", "resolv.conf", "machine-id"} {
		require.NoError(n.t, os.RemoveAll(n.disk+"/etc/"+name))
	}
	n.Write("/etc/hostname", n.Name+"\n")
	n.Write("/etc/resolv.conf", "")
	n.Write("/etc/machine-id", fmt.Sprintf("%032x\n", n.number))
	n.Write("/etc/hosts", "127.0.0.1 localhost "+n.Name+"\n")
	n.Write("/etc/fstab", "/dev/vda / ext4 defaults 0 1\n")
	n.Write("/etc/sysctl.d/kubernetes.conf", "net.ipv4.ip_forward = 1\n")
	n.Write("/etc/systemd/network/rig.network", "[Match]\nName=e*\n[Network]\nAddress="+VMIP+"/24\nGateway="+NodeIP+"\n")
	n.link("/usr/lib/systemd/system/systemd-networkd.service", "/etc/systemd/system/multi-user.target.wants/systemd-networkd.service")

	m.onHost("env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-o", n.disk+"/rig/", "github.com/winddown-dev/winddown/test/rig/vmguest")
	n.service("vmguest", "network.target", fmt.Sprint("/rig/vmguest :", vmGuestPort))
}

// writeContainerd configures the distribution's own, with a handler for each runtime.
func (m *vm) writeContainerd() {
	n := m.node
	n.writeCNI()
	n.Write("/etc/containerd/config.toml", fmt.Sprintf(`version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.crun]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true, BinaryName = "/usr/bin/crun"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runsc]
runtime_type = "io.containerd.runsc.v1"
options = {TypeUrl = "io.containerd.runsc.v1.options", ConfigPath = "/etc/containerd/runsc.toml"}
`, actors.PauseImage))
	// With its own network stack, Debian's runsc takes a pod's network namespace for the root one, and refuses to start.
	n.Write("/etc/containerd/runsc.toml", "[runsc_config]\nsystemd-cgroup = 'true'\nnetwork = 'host'\n")
	m.onHost("cp", n.tools.dir+"/images.tar", n.disk+"/rig/")
	n.Write("/etc/systemd/system/containerd.service.d/images.conf", `[Service]
ExecStartPost=/bin/sh -c '[ ! -e /rig/images.tar ] || { ctr -n k8s.io images import /rig/images.tar && rm /rig/images.tar; }'
TimeoutStartSec=5min
`)
}

// writeKubelet puts the unit, the flags and the config where kubeadm has them.
func (m *vm) writeKubelet() {
	n := m.node
	m.onHost("cp", n.tools.found["kubelet"], n.disk+"/usr/bin/kubelet")
	n.Write("/etc/kubernetes/kubelet.conf", kubeconfig(NodeIP+":6443", n.Name))
	n.Write("/var/lib/kubelet/kubeadm-flags.env", "KUBELET_KUBEADM_ARGS=--node-ip="+VMIP+"\n")
	n.Write("/var/lib/kubelet/config.yaml", `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
staticPodPath: /etc/kubernetes/manifests
imageGCHighThresholdPercent: 100
`)
	n.Write("/etc/systemd/system/kubelet.service", `[Unit]
After=containerd.service network.target
StartLimitIntervalSec=0
[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=10
`)
	n.Write("/etc/systemd/system/kubelet.service.d/10-kubeadm.conf", `[Service]
Environment=KUBELET_KUBECONFIG_ARGS=--kubeconfig=/etc/kubernetes/kubelet.conf
Environment=KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS
`)
	n.enable("kubelet.service")
}

//go:build linux

package rig

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/systemd"
	"github.com/winddown-dev/winddown/test/actors"
)

const (
	nodePath = "/rig/bin:/usr/local/bin:/usr/sbin:/usr/bin"
	// The tokens open nothing but an API server inside the rig's own network.
	// A kubelet's token is its node's name.
	adminToken, proxyToken = "admin", "kube-proxy"
)

// Write puts a file on the node's disk.
func (n *Node) Write(path, content string) {
	n.t.Helper()
	if n.vm != nil {
		require.NoError(n.t, n.vm.client.write(path, content))
		return
	}
	path = filepath.Join(n.disk, path)
	require.NoError(n.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(n.t, os.WriteFile(path, []byte(content), 0o644))
}

// Read returns a file of the node's disk, or "" if there is none.
func (n *Node) Read(path string) string {
	if n.vm != nil {
		return n.vm.read(path)
	}
	data, _ := os.ReadFile(filepath.Join(n.disk, path))
	return string(data)
}

// Log returns what the containers of a pod have written down, in every boot.
func (n *Node) Log(pod string) actors.Log { return actors.ParseLog(n.Read(actors.LogDir + "/" + pod)) }

func (n *Node) link(target, path string) {
	path = filepath.Join(n.disk, path)
	require.NoError(n.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(n.t, os.Symlink(target, path))
}

func (n *Node) enable(unit string) {
	n.link("../"+unit, "/etc/systemd/system/multi-user.target.wants/"+unit)
}

func (n *Node) service(name, after, command string, settings ...string) {
	n.Write("/etc/systemd/system/"+name+".service", fmt.Sprintf(
		"[Unit]\nAfter=%s\nStartLimitIntervalSec=0\n[Service]\nEnvironment=PATH=%s\nRestart=always\nRestartSec=1\nExecStart=%s\n%s\n",
		after, nodePath, command, strings.Join(settings, "\n")))
	n.enable(name + ".service")
}

// writeSystem makes a system of the host's /usr that starts little but the
// journal, D-Bus and logind.
func (n *Node) writeSystem() {
	for _, dir := range []string{"etc", "tmp", "root", "var/tmp", "var/log/journal", "etc/kubernetes/manifests", actors.LogDir} {
		require.NoError(n.t, os.MkdirAll(filepath.Join(n.disk, dir), 0o755))
	}
	for _, dir := range []string{"bin", "sbin", "lib", "lib64"} {
		n.link("usr/"+dir, dir)
	}
	n.link("../run", "var/run")
	for _, name := range []string{"passwd", "group", "os-release", "alternatives", "dbus-1", "nsswitch.conf", "protocols"} {
		if exists("/etc/" + name) {
			require.NoError(n.t, exec.Command("cp", "-a", "/etc/"+name, n.disk+"/etc/").Run())
		}
	}
	n.Write("/etc/machine-id", fmt.Sprintf("%032x\n", n.number))
	n.Write("/etc/hostname", "host\n")
	n.Write("/etc/hosts", "127.0.0.1 localhost\n")
	n.Write("/etc/resolv.conf", "")

	early, err := filepath.Glob("/lib/systemd/system/sysinit.target.wants/*")
	require.NoError(n.t, err)
	for _, unit := range append(early, "getty.target", "console-getty.service", "timers.target") {
		if name := filepath.Base(unit); name != "systemd-journald.service" && name != "systemd-journal-flush.service" {
			n.link("/dev/null", "/etc/systemd/system/"+name)
		}
	}
}

func (n *Node) writeCNI() {
	ranges := fmt.Sprintf(`[{"subnet": %q}]`, podRange(n.number))
	if n.options.DualStack {
		ranges += `, [{"subnet": "fd88::/64"}]`
	}
	n.Write("/etc/cni/net.d/10-rig.conflist", `{"cniVersion": "1.0.0", "name": "rig", "plugins": [
		{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipam": {"type": "host-local", "dataDir": "/run/cni-ipam", "ranges": [`+ranges+`]}}]}`)
}

func (n *Node) writeContainerd() {
	n.writeCNI()
	var other string
	if n.options.OtherRuntime {
		n.link("bin/runc", "/rig/other-runc")
		other = `[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.other]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = "/rig/other-runc"
`
	}
	// A sandbox may lack CAP_SYS_RESOURCE, which lowering an OOM score takes.
	n.Write("/etc/containerd/config.toml", fmt.Sprintf(`version = 2
grpc.address = %q
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = %t
`, n.socket(), actors.PauseImage, n.options.SystemdCgroups)+other)
	n.Write("/rig/import", fmt.Sprintf("[ -e /var/lib/imported ] || { ctr -a %s -n k8s.io images import /rig/images.tar && : >/var/lib/imported; }\n", n.socket()))
	if !n.options.AllInOne {
		n.service("containerd", "basic.target", "/rig/bin/containerd",
			"Type=notify", "Delegate=yes", "KillMode=process", "TasksMax=infinity", "ExecStartPost=/bin/sh /rig/import")
	}
}

func (n *Node) socket() string {
	if n.options.AllInOne {
		return "/run/k3s/containerd/containerd.sock"
	}
	return "/run/containerd/containerd.sock"
}

func kubeconfig(server, token string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "rig",
		"clusters": [{"name": "rig", "cluster": {"server": "https://%s", "insecure-skip-tls-verify": true}}],
		"users": [{"name": "rig", "user": {"token": %q}}],
		"contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}]}`, server, token)
}

// writeControlPlane confines each kubelet as a real cluster does, by the Node
// authorizer and NodeRestriction.
func (n *Node) writeControlPlane(nodes int) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(n.t, err)
	n.Write("/etc/kubernetes/sa.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	tokens := []string{adminToken + ",admin,admin,system:masters", proxyToken + ",system:kube-proxy,kube-proxy"}
	for i := range nodes {
		tokens = append(tokens, fmt.Sprintf("%[1]s,system:node:%[1]s,%[1]s,system:nodes", nodeName(i+1)))
	}
	n.Write("/etc/kubernetes/tokens.csv", strings.Join(tokens, "\n"))
	n.Write("/etc/kubernetes/admin.conf", kubeconfig("127.0.0.1:6443", adminToken))

	accounts, authority := "--disable-admission-plugins=ServiceAccount", ""
	if n.options.ServiceAccounts {
		accounts, authority = "", " --root-ca-file=/var/lib/kube-apiserver/apiserver.crt"
	}
	n.service("etcd", "basic.target", "/rig/bin/etcd --data-dir=/var/lib/etcd --unsafe-no-fsync --log-level=error")
	n.service("kube-apiserver", "etcd.service", "/rig/bin/kube-apiserver "+strings.Join([]string{
		"--etcd-servers=http://127.0.0.1:2379", "--advertise-address=" + NodeIP, "--service-cluster-ip-range=" + serviceRange,
		"--cert-dir=/var/lib/kube-apiserver", "--token-auth-file=/etc/kubernetes/tokens.csv", "--allow-privileged",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", accounts,
		"--service-account-issuer=rig", "--service-account-key-file=/etc/kubernetes/sa.key", "--service-account-signing-key-file=/etc/kubernetes/sa.key",
	}, " "), "KillSignal=SIGKILL")
	const client = " --kubeconfig=/etc/kubernetes/admin.conf --leader-elect=false --secure-port=0"
	n.service("kube-controller-manager", "kube-apiserver.service", "/rig/bin/kube-controller-manager --pvclaimbinder-sync-period=1s "+n.options.ControllerManagerFlags+authority+client)
	n.service("kube-scheduler", "kube-apiserver.service", "/rig/bin/kube-scheduler"+client)
}

func (n *Node) writeKubelet() {
	driver, server := "cgroupfs", NodeIP+":6443"
	if n.options.SystemdCgroups {
		driver = "systemd"
	}
	n.Write("/etc/kubernetes/kubelet.yaml", `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://`+n.socket()+`
cgroupDriver: `+driver+`
staticPodPath: /etc/kubernetes/manifests
failSwapOn: false
failCgroupV1: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
`+n.options.KubeletConfig)

	kubelet := "/rig/bin/kubelet --config=/etc/kubernetes/kubelet.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --hostname-override=" + n.Name + " --node-ip=" + nodeIP(n.number)
	if n.options.AllInOne {
		server = "127.0.0.1:6444"
		n.Write("/rig/k3s", `setpriv --pdeathsig KILL containerd --log-level=debug 2> >(exec setpriv --pdeathsig KILL workload companion $$) &
until ctr -a `+n.socket()+` --connect-timeout 1s version && sh /rig/import; do sleep 0.2; done
exec `+kubelet+"\n")
		n.service("k3s", "kube-apiserver.service", "/bin/bash /rig/k3s", "Delegate=yes", "KillMode=process", "TasksMax=infinity")
	} else {
		n.service("kubelet", "containerd.service", kubelet)
	}
	n.Write("/etc/kubernetes/kubelet.conf", kubeconfig(server, n.Name))
}

// writeKubeProxy sets every conntrack setting to 0, which leaves the host's alone.
func (n *Node) writeKubeProxy() {
	n.Write("/etc/kubernetes/kube-proxy.conf", kubeconfig(NodeIP+":6443", proxyToken))
	n.service("kube-proxy", "basic.target", "/rig/bin/kube-proxy "+strings.Join([]string{
		"--kubeconfig=/etc/kubernetes/kube-proxy.conf", "--hostname-override=" + n.Name, "--proxy-mode=nftables", "--oom-score-adj=0",
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0",
	}, " "))
}

// SignalPath is the setting that the whole suite runs with: $SIGNAL_PATH, or auto.
func SignalPath() string { return cmp.Or(os.Getenv("SIGNAL_PATH"), "auto") }

// writeWinddown installs the shipped units, unchanged.
func (n *Node) writeWinddown() {
	units, err := fs.Sub(systemd.Units, "units")
	require.NoError(n.t, err)
	require.NoError(n.t, os.CopyFS(n.disk+"/etc/systemd", units))
	n.Write("/etc/winddown/config.yaml", "signalPath: "+cmp.Or(n.options.SignalPath, SignalPath())+"\n"+n.options.Config)
	n.enable("winddown.service")
}

//go:build linux

package rig

import (
	_ "embed" // for the entrypoint
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/require"
)

//go:embed kind-entrypoint
var entrypoint string

// etcdTag has kubeadm pass the flags of the etcd in tools/kind.
const etcdTag = "3.6.0"

// localSettings do without kind's own images, without DNS, and without
// writing to /usr.
const localSettings = `networking: {disableDefaultCNI: true, kubeProxyMode: nftables}
kubeadmConfigPatches:
- '{kind: ClusterConfiguration, imageRepository: winddown.test, etcd: {local: {imageTag: "` + etcdTag + `"}}}'
- '{kind: ClusterConfiguration, controllerManager: {extraArgs: {flex-volume-plugin-dir: /var/lib/flex}}}'
- '{kind: InitConfiguration, skipPhases: [preflight, addon/coredns]}'
- '{kind: KubeletConfiguration, cgroupDriver: cgroupfs, cgroupRoot: /, oomScoreAdj: 0, volumePluginDir: /var/lib/flex}'
`

// podmanEngine boots the node that a kind cluster runs in, and returns the host's
// way to the folder for its nodes' disks.
func podmanEngine(tb testing.TB, tools *Tools) (engine, string) {
	outer := newNode(tb, tools, "the node around kind")
	outer.writeSystem()
	outer.Write("/etc/resolv.conf", "nameserver "+NodeIP+"\n") // or podman would name public ones
	outer.Write("/etc/containers/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`)
	// A sandbox may lack CAP_SYS_RESOURCE, which podman's default limits take.
	outer.Write("/etc/containers/containers.conf", `[containers]
log_driver = "k8s-file"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
pids_limit = 0
[network]
network_backend = "netavark"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
`)
	outer.Write("/etc/containers/storage.conf", "[storage]\ndriver = \"overlay\"\nrunroot = \"/run/containers\"\ngraphroot = \"/var/lib/containers\"\n")
	for _, name := range []string{"kind", "kubeadm"} {
		program, err := os.ReadFile(find(tb, name))
		require.NoError(tb, err)
		outer.Write("/rig/bin/"+name, string(program))
		require.NoError(tb, os.Chmod(outer.disk+"/rig/bin/"+name, 0o755))
	}
	outer.runInNamespaces()

	e := engine{t: tb, program: "podman", command: outer.command, proc: outer.Path("/proc"), disks: "/disks", settings: localSettings}
	for _, path := range []string{"/usr", "/opt/cni/bin", "/rig"} {
		e.mounts = append(e.mounts, kindMount{path, path, true})
	}
	version := e.run("", "kubeadm", "version", "-o", "short")
	writeKubeadmImages(outer, version)
	writeNodeImage(&Node{t: tb, disk: outer.disk + "/image"}, version)
	e.run("", "sh", "-c", `tar -C /image -c . | podman import --change 'ENTRYPOINT ["/bin/bash", "/entrypoint"]' --change "ENV PATH=$PATH" - `+nodeImage)
	return e, outer.disk + e.disks
}

func find(tb testing.TB, program string) string {
	path, err := exec.LookPath(program)
	require.NoError(tb, err, `"make e2e-kind" installs it`)
	return path
}

// writeNodeImage lays out all of a node but its programs, which are mounted.
func writeNodeImage(root *Node, version string) {
	root.writeSystem()
	root.writeContainerd()
	require.NoError(root.t, os.RemoveAll(root.disk+"/etc/cni"))
	root.Write("/etc/machine-id", "")
	root.Write("/kind/version", version)
	root.Write("/entrypoint", entrypoint)
	root.Write("/etc/systemd/system/containerd.service.d/import.conf", "[Service]\nExecStartPost=\nExecStartPost=/bin/sh /kind/import\nTimeoutStartSec=5min\n")
	root.Write("/kind/import", `[ -e /var/lib/imported ] && exit
case $(cat /proc/sys/kernel/hostname) in *control-plane) more=/rig/control-plane.tar ;; esac
for archive in /rig/images.tar /rig/kube-proxy.tar $more; do ctr -n k8s.io images import $archive || exit; done
: >/var/lib/imported
`)
	root.service("kubelet", "containerd.service",
		"/rig/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS",
		"EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env")
}

func writeKubeadmImages(outer *Node, version string) {
	// of takes programs by the name that they get, and adds their libraries.
	of := func(programs map[string]string) image {
		i := image{Config: v1.Config{Env: []string{"PATH=/usr/local/bin"}}, files: map[string]string{}}
		needs := []string{"/bin/sh"} // for the loader
		for name, program := range programs {
			i.files["usr/local/bin/"+name] = find(outer.t, program)
			needs = append(needs, find(outer.t, program))
		}
		listing, _ := exec.Command("ldd", needs...).Output() // it fails for a static program
		for _, library := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(string(listing), -1) {
			i.files[strings.TrimPrefix(filepath.Clean(library[1]), "/")] = library[1]
		}
		return i
	}
	controlPlane := map[string]image{"winddown.test/etcd:" + etcdTag: of(map[string]string{"etcd": "etcd-for-kubeadm"})}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		controlPlane["winddown.test/"+name+":"+version] = of(map[string]string{name: name})
	}
	proxy := map[string]image{"winddown.test/kube-proxy:" + version: of(map[string]string{"kube-proxy": "kube-proxy", "nft": "nft"})}
	require.NoError(outer.t, writeImages(outer.disk+"/rig/control-plane.tar", controlPlane))
	require.NoError(outer.t, writeImages(outer.disk+"/rig/kube-proxy.tar", proxy))
}

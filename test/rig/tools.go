//go:build linux

package rig

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// programs go on a node's PATH.
var programs = []string{
	"containerd", "containerd-shim-runc-v2", "ctr", "runc",
	"kubelet", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubectl", "etcd", "etcdctl", "helm", "traefik",
}

// Tools is what nodes are made of.
type Tools struct {
	dir   string // what Prepare built
	found map[string]string
	cni   string
}

// Prepare finds the programs that a node needs, and builds winddown and the test
// images in dir. Its error lists everything that is missing.
func Prepare(dir string) (*Tools, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("a test node needs root, for its namespaces and cgroups")
	}
	t := &Tools{dir: dir, found: map[string]string{}}
	var missing []string
	for _, name := range slices.Concat(programs, []string{"/lib/systemd/systemd", "/lib/systemd/systemd-logind", "dbus-daemon", "ip", "iptables", "nft", "nsenter", "setpriv", "bindfs", "losetup", "mkfs.ext4"}) {
		path, err := exec.LookPath(name)
		if err == nil {
			t.found[name], err = filepath.EvalSymlinks(path)
		}
		if err != nil {
			missing = append(missing, name)
		}
	}
	for _, dir := range []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"} {
		if _, err := os.Stat(dir + "/bridge"); err == nil {
			t.cni = cmp.Or(t.cni, dir)
		}
	}
	if t.cni == "" {
		missing = append(missing, "the CNI plugins")
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf(`a test node needs %s: put them on PATH, or let "make e2e" install them`, strings.Join(missing, ", "))
	}

	const module = "github.com/winddown-dev/winddown/"
	build := exec.Command("go", "build", "-trimpath", "-o", dir+"/bin/", module+"cmd/winddown", module+"test/workload", module+"test/csidriver", module+"test/rig/nodeinit")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build: %w\n%s", err, output)
	}
	return t, writeImages(dir+"/images.tar", workloadImages(dir+"/bin/workload"))
}

// binds returns the host's paths that a node sees. It can change none of them.
func (t *Tools) binds(bare bool) []string {
	binds := []string{"/usr=/usr", t.dir + "/bin=/usr/local/bin"}
	if bare {
		binds = []string{"/usr=/usr:overlay"}
	}
	binds = append(binds, t.dir+"/images.tar=/rig/images.tar", t.cni+"=/opt/cni/bin")
	for _, name := range programs {
		binds = append(binds, t.found[name]+"=/rig/bin/"+name)
	}
	// A program from a conda environment finds its loader and libraries by path.
	for _, name := range programs {
		if prefix := filepath.Dir(filepath.Dir(t.found[name])); exists(prefix+"/conda-meta") && !slices.Contains(binds, prefix+"="+prefix) {
			binds = append(binds, prefix+"="+prefix)
		}
	}
	return binds
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

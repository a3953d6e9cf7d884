package kubelet

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/node"
)

func tree(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for path, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(root+path), 0o700))
		require.NoError(t, os.WriteFile(root+path, []byte(text), 0o600))
	}
	return root
}

func TestEachLayoutsFiles(t *testing.T) {
	const units, k3sAgent = "/etc/systemd/system/", "/var/lib/rancher/k3s/agent"
	for name, c := range map[string]struct {
		files                      map[string]string
		endpoint, kubeconfig, node string
		period                     time.Duration
	}{
		"nothing": {},
		"CRI-O beside Docker's containerd, and drop-ins in subdirectories": {files: map[string]string{
			units + "kubelet.service":         "[Service]\nExecStart=/usr/bin/kubelet --config /k.yaml --config-dir=/k.d --kubeconfig=/k.conf",
			"/run/containerd/containerd.sock": "",
			"/k.yaml":                         "containerRuntimeEndpoint: unix:///run/crio/crio.sock\nshutdownGracePeriod: 10s",
			"/k.d/10.conf":                    "shutdownGracePeriod: 20s",
			"/k.d/20/deep/a.conf":             "shutdownGracePeriod: 30s",
			"/k.d/30.conf.bak":                "shutdownGracePeriod: 40s",
		}, endpoint: "/run/crio/crio.sock", kubeconfig: "/k.conf", period: 30 * time.Second},
		"k3s with flags, as its installer writes them": {files: map[string]string{
			units + "k3s-agent.service":    "[Service]\nEnvironmentFile=-/k3s.env\nExecStart=/usr/local/bin/k3s \\\n agent \\\n '-d' \\\n '/data' \\\n '--kubelet-arg' \\\n 'config=/k.yaml' \\\n",
			"/k3s.env":                     "K3S_NODE_NAME='edge-1'",
			"/etc/rancher/k3s/config.yaml": "kubelet-arg: config=/missing.yaml",
			"/k.yaml":                      "shutdownGracePeriod: 45s",
		}, endpoint: "/run/k3s/containerd/containerd.sock", kubeconfig: "/data/agent/kubelet.kubeconfig", node: "edge-1", period: 45 * time.Second},
		"k3s with drop-ins that append and replace": {files: map[string]string{
			"/etc/rancher/k3s/config.yaml":          "node-name: a\nkubelet-arg: [config=/k.yaml]",
			"/etc/rancher/k3s/config.yaml.d/1.yaml": "node-name: b\nkubelet-arg+: [--v=2]\ncontainer-runtime-endpoint: /run/crio/crio.sock",
			"/k.yaml":                               "shutdownGracePeriod: 45s",
		}, endpoint: "/run/crio/crio.sock", kubeconfig: k3sAgent + "/kubelet.kubeconfig", node: "b", period: 45 * time.Second},
		"k3s that has copied the kubelet's config": {files: map[string]string{
			"/etc/rancher/k3s/config.yaml":                            "kubelet-arg: [config-dir=/k.d]",
			k3sAgent + "/etc/kubelet.conf.d/00-k3s-defaults.conf":     "shutdownGracePeriod: 0s",
			k3sAgent + "/etc/kubelet.conf.d/20-cli-config-dir/a.conf": "shutdownGracePeriod: 50s",
		}, endpoint: "/run/k3s/containerd/containerd.sock", kubeconfig: k3sAgent + "/kubelet.kubeconfig", period: 50 * time.Second},
		"RKE2, enabled beside a kubelet that is not": {files: map[string]string{
			units + "kubelet.service":                            "[Service]\nExecStart=/usr/bin/kubelet",
			units + "multi-user.target.wants/rke2-agent.service": "",
			"/etc/rancher/rke2/config.yaml":                      "kubelet-arg:\n- config=/k.yaml",
			"/k.yaml":                                            "shutdownGracePeriod: 60s",
		}, endpoint: "/run/k3s/containerd/containerd.sock", kubeconfig: "/var/lib/rancher/rke2/agent/kubelet.kubeconfig", period: time.Minute},
		"RKE2, with drop-ins only": {files: map[string]string{
			"/etc/rancher/rke2/config.yaml.d/50-rancher.yaml": "kubelet-arg:\n- config=/k.yaml",
			"/k.yaml": "shutdownGracePeriod: 60s",
		}, endpoint: "/run/k3s/containerd/containerd.sock", kubeconfig: "/var/lib/rancher/rke2/agent/kubelet.kubeconfig", period: time.Minute},
		"k0s, whose own --config is not the kubelet's": {files: map[string]string{
			units + "k0scontroller.service": "[Service]\nExecStart=/usr/local/bin/k0s controller --enable-worker=true --config=/k0s.yaml",
			"/k0s.yaml":                     "kind: ClusterConfig",
		}, endpoint: "/run/k0s/containerd.sock"},
		"MicroK8s": {files: map[string]string{
			"/var/snap/microk8s/current/args/kubelet": "--kubeconfig=${SNAP_DATA}/credentials/k.config\n--container-runtime-endpoint=${SNAP_COMMON}/run/c.sock\n--hostname-override m1\n# --hostname-override m2\n",
		}, endpoint: "/var/snap/microk8s/common/run/c.sock", kubeconfig: "/var/snap/microk8s/current/credentials/k.config", node: "m1"},
	} {
		t.Run(name, func(t *testing.T) {
			root := tree(t, c.files)
			s := InImage(root)
			config, err := s.Config()
			require.NoError(t, err)
			assert.Equal(t, c.period, config.Total())
			assert.Equal(t, c.node, s.Identity().NodeName)
			if c.endpoint != "" {
				c.endpoint = "unix://" + c.endpoint
			}
			assert.Equal(t, c.endpoint, s.RuntimeEndpoint())
			if c.kubeconfig != "" {
				c.kubeconfig = root + c.kubeconfig
			}
			assert.Equal(t, c.kubeconfig, s.Identity().Kubeconfig)
		})
	}
}

func TestRootTakesNoFlagsFromAFileThatOthersCanWrite(t *testing.T) {
	file := tree(t, map[string]string{"/args/kubelet": "--container-runtime-endpoint=/other.sock"}) + "/args/kubelet"
	kubelite := running("kubelite", "kubelite", "--kubelet-args-file="+file)
	assert.Equal(t, "unix:///other.sock", kubelite.Setup().RuntimeEndpoint())
	require.NoError(t, os.Chmod(file, 0o666))
	assert.Equal(t, os.Geteuid() == 0, kubelite.Setup().RuntimeEndpoint() == "unix://"+kubelite.Profile.Socket)
}

func TestWhichProcessOfK3sHoldsTheKubelet(t *testing.T) {
	for _, c := range []struct {
		comm, title string
		holds       bool
	}{
		{"k3s-server", "/usr/local/bin/k3s server", true},
		{"k3s-server", "/usr/local/bin/k3s init", false},
		{"exe", "k3s agent", true},
		{"exe", "runc init", false},
		{"k3s", "k3s kubectl get pods", false},
	} {
		p := Process{name: nameOf(c.comm, []string{c.title}), Args: []string{c.title}}
		var known bool
		p.Profile, known = node.ProfileOf(p.name)
		assert.Equal(t, c.holds, known && p.holdsKubelet(), c.title)
	}
}

func TestASupervisorsServiceNamesTheLayout(t *testing.T) {
	for unit, c := range map[string]struct {
		process, socket string
		pausesNetwork   bool
	}{
		"k0sworker.service":   {"kubelet", "/run/k0s/containerd.sock", false},
		"rke2-server.service": {"kubelet", "/run/k3s/containerd/containerd.sock", false},
		"k3s.service":         {"k3s", "/run/k3s/containerd/containerd.sock", true},
	} {
		child := running(c.process)
		child.parent = os.Getppid()
		p, err := choose(t.Context(), services{unit: child.parent}, "", []Process{child})
		require.NoError(t, err)
		assert.Equal(t, unit, p.Unit)
		assert.True(t, p.Supervised)
		assert.Equal(t, c.socket, p.Profile.Socket)
		assert.Equal(t, c.pausesNetwork, p.Profile.PausesNetwork)
	}
}

func TestAKubeletInAContainerIsNotItsEngine(t *testing.T) {
	sleep, err := exec.LookPath("sleep")
	require.NoError(t, err)
	engine := &exec.Cmd{Path: t.TempDir() + "/podman", Args: []string{"sleep", "600", "601"}}
	require.NoError(t, os.Symlink(sleep, engine.Path))
	require.NoError(t, engine.Start())
	defer func() { _, _ = engine.Process.Kill(), engine.Wait() }()
	for p, _ := Inspect(engine.Process.Pid); len(p.Args) == 0; { // Start returns before the exec is complete
		p, _ = Inspect(engine.Process.Pid)
	}
	systemd := services{"kubelet.service": engine.Process.Pid}

	p, err := choose(t.Context(), systemd, "", []Process{running("kubelet", "kubelet", "601")})
	require.NoError(t, err)
	assert.Equal(t, os.Getpid(), p.PID)
	assert.True(t, p.Supervised)

	_, err = choose(t.Context(), systemd, "kubelet.service", []Process{running("kubelet", "kubelet", "--other")})
	require.ErrorContains(t, err, "no known service")
	_, err = choose(t.Context(), systemd, "kubelet.service", nil)
	require.ErrorContains(t, err, "kubelet.service runs podman")
}

func TestAContainersFileIsReachedOnTheNode(t *testing.T) {
	onNode := tree(t, map[string]string{"/kubeconfig": ""}) + "/kubeconfig"
	container := files{root: tree(t, map[string]string{"/own": "", filepath.Dir(onNode) + "/other": ""})}
	require.NoError(t, os.Link(onNode, container.root+onNode))
	assert.Equal(t, onNode, container.reach(onNode))
	assert.Equal(t, container.root+"/own", container.reach("/own"))
}

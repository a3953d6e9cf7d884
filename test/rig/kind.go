//go:build linux

package rig

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// stockImage is kind's own, which lacks D-Bus and so has no working logind.
const stockImage = `FROM kindest/node:v1.34.3
RUN clean-install dbus && systemctl unmask systemd-logind.service dbus-org.freedesktop.login1.service
`

const nodeImage = "winddown.test/node:1"

// engine runs kind's nodes: the host's Docker, or podman inside a test node.
type engine struct {
	t       testing.TB
	program string
	command func(ctx context.Context, command ...string) *exec.Cmd
	// proc is the host's way to the engine's /proc.
	proc string
	// disks is where the engine sees the folder that has the nodes' disks.
	disks  string
	mounts []kindMount
	// settings are added to kind's config.
	settings string
}

type kindMount struct {
	HostPath      string `json:"hostPath"`
	ContainerPath string `json:"containerPath"`
	ReadOnly      bool   `json:"readOnly"`
}

func (e engine) run(stdin string, command ...string) string {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	cmd := e.command(ctx, command...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	require.NoError(e.t, err, "%s\n%s%s", command, stdout, &stderr)
	return strings.TrimSpace(string(stdout))
}

// StartKind boots a kind cluster, and returns its control plane and two workers.
// Of their disks, only /var/log and /var/lib/winddown can be read.
//
// With KIND_REGISTRY set it uses Docker and kind's stock image. Otherwise the whole
// cluster runs inside a test node, from an image made of the host's programs.
func StartKind(tb testing.TB, tools *Tools) []*Node {
	tb.Helper()
	cluster := "winddown-" + strings.ToLower(rand.Text()[:6])
	var e engine
	var disks string
	if os.Getenv("KIND_REGISTRY") != "" {
		disks = tb.TempDir()
		e = dockerEngine(tb, tools, disks)
		tb.Cleanup(func() {
			e.run("", "kind", "delete", "cluster", "--name", cluster, "--kubeconfig", e.disks+"/kubeconfig")
		})
	} else {
		e, disks = podmanEngine(tb, tools)
	}

	var nodes []*Node
	config := []string{"apiVersion: kind.x-k8s.io/v1alpha4", "kind: Cluster", e.settings + "nodes:"}
	for _, name := range []string{"control-plane", "worker", "worker2"} {
		n := &Node{Name: cluster + "-" + name, t: tb, tools: tools, disk: filepath.Join(disks, name)}
		n.powerOn = func() { e.start(n) }
		n.dialAPI = func() *rest.Config { return kindAPI(nodes[0]) }
		tb.Cleanup(n.logOnFailure)
		nodes = append(nodes, n)

		var mounts []kindMount
		for _, dir := range []string{"/var/log", "/var/lib/winddown"} {
			require.NoError(tb, os.MkdirAll(n.disk+dir, 0o755))
			mounts = append(mounts, kindMount{HostPath: e.disks + "/" + name + dir, ContainerPath: dir})
		}
		n.Write("/var/log/journal/.keep", "")
		n.Write("/var/log/witness/.keep", "")
		list, err := json.Marshal(append(mounts, e.mounts...))
		require.NoError(tb, err)
		config = append(config, fmt.Sprintf("- {role: %s, extraMounts: %s}", strings.TrimSuffix(name, "2"), list))
	}
	e.run(strings.Join(config, "\n"), "KIND_EXPERIMENTAL_PROVIDER="+e.program, "kind", "create", "cluster", "--retain", "--config=-",
		"--name", cluster, "--image", nodeImage, "--kubeconfig", e.disks+"/kubeconfig")
	for _, n := range nodes {
		if e.program == "docker" { // or it would take a power-off for a failure, and undo it
			e.run("", "docker", "update", "--restart=no", n.Name)
		}
		n.Boot()
		n.Run("ctr", "-n", "k8s.io", "images", "import", "/rig/images.tar")
	}
	return nodes
}

func dockerEngine(tb testing.TB, tools *Tools, disks string) engine {
	e := engine{
		t: tb, program: "docker", proc: "/proc", disks: disks,
		command: func(ctx context.Context, command ...string) *exec.Cmd {
			return exec.CommandContext(ctx, "env", command...)
		},
		mounts: []kindMount{
			{tools.dir + "/images.tar", "/rig/images.tar", true}, {tools.found["helm"], "/rig/bin/helm", true},
		},
	}
	e.run(stockImage, "docker", "build", "--tag", nodeImage, "-")
	return e
}

// start does nothing to a container that runs, but finds it all the same.
func (e engine) start(n *Node) {
	e.run("", e.program, "start", n.Name)
	n.proc = e.proc + "/" + e.run("", e.program, "inspect", "--format={{.State.Pid}}", n.Name)
	wait := e.command(context.Background(), e.program, "wait", n.Name) // it ends with the cluster, at the latest
	require.NoError(e.t, wait.Start())
	n.offAfter(wait)
}

func kindAPI(controlPlane *Node) *rest.Config {
	config, err := clientcmd.BuildConfigFromFlags("https://127.0.0.1:6443", controlPlane.Path("/etc/kubernetes/admin.conf"))
	require.NoError(controlPlane.t, err)
	config.Dial = controlPlane.Dialer()
	return config
}

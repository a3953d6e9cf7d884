//go:build linux

// Package rig boots a real node for a test: systemd, logind, containerd, a
// kubelet and a control plane, in namespaces of their own. It needs root, but no
// Docker and no registry, and the node has no route to anything outside itself.
// It also boots a cluster of such nodes, and a kind cluster, whose nodes are used
// in the same way.
package rig

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// The name and address of the node that has the control plane.
const (
	NodeName = "n1"
	NodeIP   = "10.77.0.1"
)

// patience is far more than any step takes. Only a failing test waits for it.
const patience = 90 * time.Second

// Options say how a node differs from the usual one.
type Options struct {
	// RuntimeOnly leaves out Kubernetes and winddown's units.
	RuntimeOnly bool
	DualStack   bool
	// Bare leaves out winddown, and lets a package be installed in the node's /usr.
	Bare bool
	// ServiceAccounts gives pods their tokens.
	ServiceAccounts bool
	// SystemdCgroups makes each container a systemd scope.
	SystemdCgroups bool
	// AllInOne lays the node out as k3s does: one unit, whose main process is the
	// kubelet and has containerd as its child.
	AllInOne bool
	// OtherRuntime adds the runtime handler "other", which is runc by another name.
	OtherRuntime bool
	// SignalPath replaces that of the suite.
	SignalPath string
	// KubeletConfig is added to the kubelet's, and Config is winddown's.
	KubeletConfig, Config  string
	ControllerManagerFlags string
	// Patience replaces the usual limit on a wait or a command, for a crowded node.
	Patience time.Duration
	// Files are written to the disk before the first boot.
	Files map[string]string
}

// Node is a test node. Its disk lasts from one Boot to the next.
type Node struct {
	Name string
	// API has an administrator's rights, and is made anew by each Boot.
	API kubernetes.Interface

	t       testing.TB
	tools   *Tools
	options Options
	disk    string
	// number counts from 1, which has the control plane. network is nil for a node by itself.
	number  int
	network *network
	// powerOn sets proc, the host's way to the first process's entry in /proc, and
	// off, which closes when that process has ended.
	powerOn func()
	// cutPower is nil for a node of kind's.
	cutPower func()
	proc     string
	off      chan struct{}
	// dialAPI is nil without Kubernetes.
	dialAPI func() *rest.Config
	// vm is set for a virtual machine, which has no proc.
	vm *vm
}

// Boot starts the node from its disk, and returns when it is ready.
func (n *Node) Boot() {
	n.t.Helper()
	n.powerOn()
	n.awaitBoot()
}

func (n *Node) awaitBoot() {
	n.t.Helper()
	n.Until("systemd is up", func() bool {
		require.False(n.t, n.IsOff(), "the node did not boot")
		state, _, _ := n.Try("systemctl", "is-active", "multi-user.target")
		return state == "active\n"
	})
	if n.dialAPI != nil {
		n.connect()
	}
}

func (n *Node) logOnFailure() {
	if n.t.Failed() {
		n.t.Log(n.Name, n.Journal("-n", "60", "-u", "winddown*", "-u", "controller"), n.Journal("-n", "10", "-u", "kubelet", "-u", "k3s", "-u", "containerd"),
			n.Output("kube-system_winddown-*/agent"))
	}
}

// IsOff reports whether the node has powered off.
func (n *Node) IsOff() bool {
	select {
	case <-n.off:
		return true
	default:
		return false
	}
}

// CutPower ends the node at once, with no shutdown.
func (n *Node) CutPower() { n.cutPower() }

// WaitOff returns when the node has powered off.
func (n *Node) WaitOff() {
	n.t.Helper()
	n.Until("the node is off", n.IsOff)
}

func (n *Node) patience() time.Duration { return cmp.Or(n.options.Patience, patience) }

// Until polls for something that has to come about.
func (n *Node) Until(what string, holds func() bool) {
	n.t.Helper()
	defer n.logIfLong(time.Now(), "until "+what)
	for deadline := time.Now().Add(n.patience()); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// logIfLong shows where a test's time goes.
func (n *Node) logIfLong(since time.Time, what string) {
	if took := time.Since(since); took > 2*time.Second {
		n.t.Logf("%s: %.1fs %s", n.Name, took.Seconds(), what)
	}
}

// booted reports whether the node's first process has become its systemd. Until
// then its namespaces still show the host's files, and the host's systemd socket.
func (n *Node) booted() bool {
	name, _ := os.ReadFile(n.proc + "/comm")
	return strings.HasPrefix(string(name), "systemd") && !n.IsOff()
}

// Try runs a command inside the node. The exit code is -1 if it did not run.
func (n *Node) Try(command ...string) (stdout, stderr string, exitCode int) {
	if n.vm != nil {
		return n.vm.run(command)
	}
	if !n.booted() {
		return "", "the node is not up", -1
	}
	defer n.logIfLong(time.Now(), "for "+strings.Join(command, " "))
	ctx, cancel := context.WithTimeout(context.Background(), n.patience())
	defer cancel()
	cmd := n.command(ctx, command...)
	var out, errOut strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errOut
	_ = cmd.Run() // the exit code says it
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

func (n *Node) command(ctx context.Context, command ...string) *exec.Cmd {
	var args []string
	for flag, file := range map[string]string{"mount": "mnt", "pid": "pid", "net": "net", "uts": "uts", "ipc": "ipc"} {
		args = append(args, "--"+flag+"="+n.proc+"/ns/"+file)
	}
	cmd := exec.CommandContext(ctx, n.tools.found["nsenter"], slices.Concat(args, []string{"--", "/usr/bin/env"}, command)...)
	cmd.Env, cmd.WaitDelay = []string{"PATH=" + nodePath}, time.Second
	return cmd
}

// Run is Try for a command that has to succeed.
func (n *Node) Run(command ...string) string {
	n.t.Helper()
	stdout, stderr, code := n.Try(command...)
	require.Zero(n.t, code, "%s\n%s%s", command, stdout, stderr)
	return stdout
}

// Path returns the host's way to a file of the running node, such as a socket.
func (n *Node) Path(path string) string { return n.proc + "/root" + path }

// Socket is the host's way to containerd.
func (n *Node) Socket() string { return n.Path(n.socket()) }

// Journal returns the node's journal, whether or not it is on.
func (n *Node) Journal(filters ...string) string {
	output, _ := exec.Command("journalctl", append([]string{"--directory", n.disk + "/var/log/journal", "-o", "short-precise"}, filters...)...).CombinedOutput()
	return string(output)
}

// Output returns what the containers wrote whose folders below /var/log/pods match
// a pattern, whether or not the node is on. Each line begins with its time.
func (n *Node) Output(pattern string) string {
	files, _ := filepath.Glob(filepath.Join(n.disk, "var/log/pods", pattern, "*.log"))
	var all []byte
	for _, file := range files {
		text, _ := os.ReadFile(file)
		all = append(all, text...)
	}
	return string(all)
}

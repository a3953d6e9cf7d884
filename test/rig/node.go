//go:build linux

// Package rig boots a real node for a test: systemd, logind, containerd, a
// kubelet and a control plane, in namespaces of their own. It needs root, but no
// Docker and no registry, and the node has no route to anything outside itself.
package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"k8s.io/client-go/kubernetes"
)

// The node's name and address.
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
	// SystemdCgroups makes each container a systemd scope.
	SystemdCgroups bool
	// AllInOne lays the node out as k3s does: one unit, whose main process is the
	// kubelet and has containerd as its child.
	AllInOne bool
	// KubeletConfig is added to the kubelet's, and Config is winddown's.
	KubeletConfig, Config  string
	ControllerManagerFlags string
	// Files are written to the disk before the first boot.
	Files map[string]string
}

// Node is a test node. Its disk lasts from one Boot to the next.
type Node struct {
	// API has an administrator's rights, and is made anew by each Boot.
	API kubernetes.Interface

	t       testing.TB
	tools   *Tools
	options Options
	disk    string
	cgroups cgroups
	init    *os.Process
	off     chan struct{}
}

// Start boots a new node, which is destroyed when the test ends.
func Start(tb testing.TB, tools *Tools, options Options) *Node {
	tb.Helper()
	n := &Node{t: tb, tools: tools, options: options, disk: tb.TempDir()}
	var err error
	n.cgroups, err = newCgroups()
	require.NoError(tb, err)
	require.NoError(tb, os.Chmod(n.disk, 0o755)) // D-Bus does not run as root

	n.writeSystem()
	n.writeContainerd()
	if !options.RuntimeOnly {
		n.writeControlPlane()
		n.writeKubelet()
	}
	if !options.RuntimeOnly && !options.Bare {
		n.writeWinddown()
	}
	for path, content := range options.Files {
		n.Write(path, content)
	}
	tb.Cleanup(func() {
		n.destroy()
		if tb.Failed() {
			tb.Log(n.Journal("-n", "60", "-u", "winddown*", "-u", "controller"), n.Journal("-n", "10", "-u", "kubelet", "-u", "k3s", "-u", "containerd"))
		}
	})
	n.Boot()
	return n
}

// Boot starts the node from its disk, and returns when it is ready.
func (n *Node) Boot() {
	n.t.Helper()
	n.destroy()
	var console bytes.Buffer
	cmd := exec.Command(n.tools.dir+"/bin/nodeinit", append([]string{n.disk}, n.tools.binds(n.options.Bare)...)...)
	cmd.Stderr, cmd.WaitDelay = &console, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		Setsid:     true, Pdeathsig: syscall.SIGKILL,
	}
	gate, err := cmd.StdinPipe()
	require.NoError(n.t, err)
	require.NoError(n.t, cmd.Start())
	off := make(chan struct{})
	n.init, n.off = cmd.Process, off
	go func() {
		defer close(off)
		_ = cmd.Wait() // a killed node is no failure
	}()
	require.NoError(n.t, n.cgroups.add(n.init.Pid))
	require.NoError(n.t, gate.Close())

	n.Until("systemd is up", func() bool {
		if n.IsOff() {
			n.t.Fatalf("the node did not boot: %s", &console)
		}
		state, _, _ := n.Try("systemctl", "is-active", "multi-user.target")
		return state == "active\n"
	})
	if !n.options.RuntimeOnly {
		n.connect()
	}
}

// destroy cuts the power, if the node is on.
func (n *Node) destroy() {
	if n.init == nil {
		return
	}
	_ = n.init.Kill() // it may be off already
	<-n.off
	n.init = nil
	n.Until("its cgroups are gone", func() bool { return n.cgroups.remove() == nil })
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

// WaitOff returns when the node has powered off.
func (n *Node) WaitOff() {
	n.t.Helper()
	n.Until("the node is off", n.IsOff)
}

// Until polls for something that has to come about.
func (n *Node) Until(what string, holds func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// booted reports whether the node's first process has become its systemd. Until
// then its namespaces still show the host's files, and the host's systemd socket.
func (n *Node) booted() bool {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", n.init.Pid))
	return strings.HasPrefix(string(name), "systemd") && !n.IsOff()
}

// Try runs a command inside the node. The exit code is -1 if it did not run.
func (n *Node) Try(command ...string) (stdout, stderr string, exitCode int) {
	if !n.booted() {
		return "", "the node is not up", -1
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	enter := []string{"--target", strconv.Itoa(n.init.Pid), "--mount", "--pid", "--net", "--uts", "--ipc", "--", "/usr/bin/env"}
	cmd := exec.CommandContext(ctx, n.tools.found["nsenter"], append(enter, command...)...)
	var out, errOut strings.Builder
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = []string{"PATH=" + nodePath}, &out, &errOut, time.Second
	_ = cmd.Run() // the exit code says it
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

// Run is Try for a command that has to succeed.
func (n *Node) Run(command ...string) string {
	n.t.Helper()
	stdout, stderr, code := n.Try(command...)
	require.Zero(n.t, code, "%s\n%s%s", command, stdout, stderr)
	return stdout
}

// Path returns the host's way to a file of the running node, such as a socket.
func (n *Node) Path(path string) string { return fmt.Sprintf("/proc/%d/root%s", n.init.Pid, path) }

// Socket is the host's way to containerd.
func (n *Node) Socket() string { return n.Path(n.socket()) }

// Journal returns the node's journal, whether or not it is on.
func (n *Node) Journal(filters ...string) string {
	output, _ := exec.Command("journalctl", append([]string{"--directory", n.disk + "/var/log/journal", "-o", "short-precise"}, filters...)...).CombinedOutput()
	return string(output)
}

// Dialer returns a function that connects to an IP address from inside the
// network of the node's current boot, and from nowhere else.
func (n *Node) Dialer() func(ctx context.Context, network, address string) (net.Conn, error) {
	inside, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", n.init.Pid))
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _ = inside.Close() })
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		runtime.LockOSThread()
		outside, err := os.Open("/proc/thread-self/ns/net")
		if err == nil {
			defer outside.Close()
			err = unix.Setns(int(inside.Fd()), unix.CLONE_NEWNET)
		}
		if err != nil {
			runtime.UnlockOSThread()
			return nil, err
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if back := unix.Setns(int(outside.Fd()), unix.CLONE_NEWNET); back != nil {
			return nil, errors.Join(err, back) // the thread stays locked, and ends with its goroutine
		}
		runtime.UnlockOSThread()
		return conn, err
	}
}

//go:build linux

package rig

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"
)

// Start boots a new node, which is destroyed when the test ends.
func Start(tb testing.TB, tools *Tools, options Options) *Node {
	tb.Helper()
	n := newNode(tb, tools, NodeName)
	n.options = options
	n.writeSystem()
	n.writeContainerd()
	if !options.RuntimeOnly {
		n.writeControlPlane()
		n.writeKubelet()
		n.dialAPI = func() *rest.Config {
			return &rest.Config{Host: "https://127.0.0.1:6443", BearerToken: adminToken, TLSClientConfig: rest.TLSClientConfig{Insecure: true}, Dial: n.Dialer()}
		}
	}
	if !options.RuntimeOnly && !options.Bare {
		n.writeWinddown()
	}
	for path, content := range options.Files {
		n.Write(path, content)
	}
	n.runInNamespaces()
	return n
}

func newNode(tb testing.TB, tools *Tools, name string) *Node {
	n := &Node{Name: name, t: tb, tools: tools, disk: tb.TempDir()}
	require.NoError(tb, os.Chmod(n.disk, 0o755)) // D-Bus does not run as root
	tb.Cleanup(n.logOnFailure)
	return n
}

// namespaces is a machine that is made of nothing else.
type namespaces struct {
	*Node
	cgroups cgroups
	init    *os.Process
}

func (n *Node) runInNamespaces() {
	n.t.Helper()
	own, err := newCgroups()
	require.NoError(n.t, err)
	m := &namespaces{Node: n, cgroups: own}
	n.powerOn = m.start
	n.t.Cleanup(m.destroy)
	n.Boot()
}

func (m *namespaces) start() {
	m.destroy()
	cmd := exec.Command(m.tools.dir+"/bin/nodeinit", append([]string{m.disk}, m.tools.binds(m.options.Bare)...)...)
	cmd.Stderr, cmd.WaitDelay = m.t.Output(), time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		Setsid:     true, Pdeathsig: syscall.SIGKILL,
	}
	gate, err := cmd.StdinPipe()
	require.NoError(m.t, err)
	require.NoError(m.t, cmd.Start())
	m.init, m.proc = cmd.Process, fmt.Sprint("/proc/", cmd.Process.Pid)
	m.offAfter(cmd)
	require.NoError(m.t, m.cgroups.add(m.init.Pid))
	require.NoError(m.t, gate.Close())
}

// offAfter takes the end of a started command for the node's.
func (n *Node) offAfter(cmd *exec.Cmd) {
	off := make(chan struct{})
	n.off = off
	go func() {
		defer close(off)
		_ = cmd.Wait() // a killed node is no failure
	}()
}

// destroy cuts the power, if the node is on.
func (m *namespaces) destroy() {
	if m.init == nil {
		return
	}
	_ = m.init.Kill() // it may be off already
	<-m.off
	m.init = nil
	m.Until("its cgroups are gone", func() bool { return m.cgroups.remove() == nil })
}

//go:build linux

package rig

import (
	"fmt"
	"io"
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
	n.install(options)
	n.runInNamespaces()
	return n
}

// StartCluster boots that many nodes, each with kube-proxy. The first has the
// control plane, and takes pods as the others do. Any of them can be powered off.
func StartCluster(tb testing.TB, tools *Tools, size int, options Options) []*Node {
	tb.Helper()
	network := newNetwork(tb, tools, size)
	var nodes []*Node
	for number := 1; number <= size; number++ {
		n := newNode(tb, tools, nodeName(number))
		n.number, n.network = number, network
		n.install(options)
		n.useNamespaces()
		nodes = append(nodes, n)
	}
	// A kubelet that finds no API server backs off, so the workers are up sooner if they wait.
	nodes[0].Boot()
	for _, n := range nodes[1:] {
		n.powerOn()
	}
	for _, n := range nodes[1:] {
		n.awaitBoot()
	}
	return nodes
}

func (n *Node) install(options Options) {
	n.options = options
	n.writeSystem()
	n.writeContainerd()
	if !options.RuntimeOnly {
		n.installKubernetes()
	}
	if !options.RuntimeOnly && !options.Bare {
		n.writeWinddown()
	}
	for path, content := range options.Files {
		n.Write(path, content)
	}
}

func (n *Node) installKubernetes() {
	n.writeKubelet()
	if n.network == nil {
		n.writeControlPlane(1)
		n.dialAPI = func() *rest.Config { return adminConfig("127.0.0.1", n.Dialer()) }
		return
	}
	if n.number == 1 {
		n.writeControlPlane(n.network.size)
	}
	n.writeKubeProxy()
	n.dialAPI = func() *rest.Config { return adminConfig(NodeIP, dialFrom(n.network.namespace)) }
}

func adminConfig(host string, dial DialFunc) *rest.Config {
	return &rest.Config{Host: "https://" + host + ":6443", BearerToken: adminToken, TLSClientConfig: rest.TLSClientConfig{Insecure: true}, Dial: dial}
}

func newNode(tb testing.TB, tools *Tools, name string) *Node {
	n := &Node{Name: name, number: 1, t: tb, tools: tools, disk: tb.TempDir()}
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
	n.useNamespaces()
	n.Boot()
}

func (n *Node) useNamespaces() {
	n.t.Helper()
	own, err := newCgroups()
	require.NoError(n.t, err)
	m := &namespaces{Node: n, cgroups: own}
	n.powerOn, n.cutPower = m.start, m.destroy
	n.t.Cleanup(m.destroy)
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
	setup := loneNetwork
	if m.network != nil {
		setup = m.network.plug(m.number, m.init.Pid)
	}
	_, err = io.WriteString(gate, setup)
	require.NoError(m.t, err)
	require.NoError(m.t, gate.Close())
}

// offAfter takes the end of a started command for the node's.
func (n *Node) offAfter(cmd *exec.Cmd) {
	off := make(chan struct{})
	n.off = off
	go func() {
		defer close(off)
		_ = cmd.Wait() // a killed node is no failure
		if n.network != nil {
			n.network.unplug(n.number)
		}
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

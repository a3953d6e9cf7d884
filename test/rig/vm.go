//go:build linux

package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

const (
	vmNumber, vmGuestPort = 2, 7000
	// VMIP is the address of the virtual machine.
	VMIP = "10.77.0.2"
	// vmPatience allows for a processor that is emulated.
	vmPatience = 4 * time.Minute
)

// vm is a whole machine under qemu, with a kernel of its own. The Node's disk is
// the folder that its image is made from.
type vm struct {
	node   *Node
	client vmClient
	// system has the kernel, the initrd and the distribution's files.
	system, image, console string
	qemu                   *os.Process
}

// StartWithVM boots a cluster of two: a usual node with the control plane, and a
// worker that is a virtual machine with the system that test/install-vm has built.
// The worker has no winddown, and gets the files. Its clock is not the host's. Path,
// Socket, Journal and Output do not reach into it.
func StartWithVM(tb testing.TB, tools *Tools, system string, files map[string]string) (first, worker *Node) {
	tb.Helper()
	require.DirExists(tb, system, `a virtual machine needs a system, which "make e2e-vm" builds`)
	network := newNetwork(tb, tools, vmNumber)
	first, worker = newNode(tb, tools, NodeName), newNode(tb, tools, nodeName(vmNumber))
	first.network, worker.network, worker.number = network, network, vmNumber
	worker.options = Options{Patience: vmPatience, Files: files}

	dir, dial := tb.TempDir(), dialFrom(network.namespace)
	m := &vm{
		node: worker, client: vmClient{hostPort(VMIP, vmGuestPort), dial, vmPatience},
		system: system, image: filepath.Join(dir, "disk"), console: filepath.Join(dir, "console"),
	}
	m.writeImage()
	worker.vm, worker.powerOn, worker.cutPower = m, m.start, m.destroy
	worker.dialAPI = func() *rest.Config { return adminConfig(NodeIP, dial) }
	tb.Cleanup(m.end)

	worker.powerOn()
	first.install(Options{Patience: vmPatience})
	first.runInNamespaces()
	worker.awaitBoot()
	return first, worker
}

// start runs qemu in the rig's network, with no device that leads elsewhere. qemu
// ends when the kernel resets the machine, so a test can read the disk between boots.
func (m *vm) start() {
	m.destroy()
	n := m.node
	output, err := n.network.ip(fmt.Sprintf("tuntap add %[1]s mode tap\nlink set %[1]s master switch up\n", n.Name))
	require.NoError(n.t, err, "%s", output)
	cmd := exec.Command(n.tools.found["nsenter"], "--net=/proc/self/fd/3", "qemu-system-x86_64",
		"-nodefaults", "-no-reboot", "-display", "none", "-serial", "file:"+m.console,
		"-accel", "tcg,thread=multi", "-cpu", "qemu64", "-smp", "2", "-m", "3G", "-device", "virtio-rng-pci",
		"-kernel", m.system+"/vmlinuz", "-initrd", m.system+"/initrd.img", "-append", "root=/dev/vda console=ttyS0 mitigations=off",
		"-drive", "file="+m.image+",format=raw,if=virtio,cache=unsafe",
		"-nic", "tap,ifname="+n.Name+",script=no,downscript=no,model=virtio-net-pci")
	cmd.Stderr, cmd.ExtraFiles = n.t.Output(), []*os.File{n.network.namespace}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(n.t, cmd.Start())
	m.qemu = cmd.Process
	n.offAfter(cmd)
}

// destroy cuts the power, if the machine is on.
func (m *vm) destroy() {
	if m.qemu != nil {
		_ = m.qemu.Kill() // it may be off already
		<-m.node.off
		m.qemu = nil
	}
}

// end copies the logs of a failed test to where the other nodes have theirs.
func (m *vm) end() {
	t := m.node.t
	if !t.Failed() {
		m.destroy()
		return
	}
	m.node.Try("sh", "-c", "journalctl --sync; sync")
	m.destroy()
	console, _ := exec.Command("tail", "-n", "40", m.console).CombinedOutput()
	t.Logf("the console:\n%s", console)
	_ = exec.Command("e2fsck", "-y", "-E", "journal_only", m.image).Run() // debugfs does not replay the journal
	require.NoError(t, os.RemoveAll(m.node.disk+"/var/log"))
	m.debugfs("rdump /var/log " + m.node.disk + "/var")
}

func (m *vm) debugfs(request string) string {
	output, _ := exec.Command("debugfs", "-R", request, m.image).Output()
	return string(output)
}

func (m *vm) read(path string) string {
	if m.node.IsOff() {
		return m.debugfs("cat " + path)
	}
	return m.client.read(path)
}

func (m *vm) run(command []string) (stdout, stderr string, exitCode int) {
	if m.node.IsOff() {
		return "", "the node is not up", -1
	}
	return m.client.run(command)
}

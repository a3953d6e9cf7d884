//go:build linux

package rig

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	serviceRange = "10.96.0.0/16"
	// loneNetwork gives a node by itself an address, and no way out.
	loneNetwork = "link set lo up\nlink add eth0 up type bridge\naddress add " + NodeIP + "/24 dev eth0\n"
	// maxNodes keeps the pods' ranges below that of the Services.
	maxNodes = 8
)

func nodeName(number int) string { return fmt.Sprint("n", number) }
func nodeIP(number int) string   { return fmt.Sprint("10.77.0.", number) }
func podRange(number int) string { return fmt.Sprintf("10.%d.0.0/16", 87+number) }

// network is the switch between a cluster's nodes: a bridge in a namespace of its
// own, which outlasts each node and has no link to the host's. The test's process
// dials from there to act as a machine beside the cluster.
type network struct {
	t         testing.TB
	tools     *Tools
	size      int
	namespace *os.File
}

func newNetwork(tb testing.TB, tools *Tools, size int) *network {
	tb.Helper()
	require.LessOrEqual(tb, size, maxNodes)
	cmd := exec.Command(tools.found["ip"], "-batch", "-")
	cmd.Stderr, cmd.SysProcAttr = tb.Output(), &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	commands, err := cmd.StdinPipe()
	require.NoError(tb, err)
	defer commands.Close()
	require.NoError(tb, cmd.Start())
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", cmd.Process.Pid))
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = namespace.Close() })
	_, err = io.WriteString(commands, "link add switch address 02:00:00:00:00:fe up type bridge\naddress add 10.77.0.254/24 dev switch\n")
	require.NoError(tb, err)
	require.NoError(tb, commands.Close())
	require.NoError(tb, cmd.Wait())
	return &network{t: tb, tools: tools, size: size, namespace: namespace}
}

func (w *network) ip(commands string) ([]byte, error) {
	cmd := exec.Command(w.tools.found["nsenter"], "--net=/proc/self/fd/3", w.tools.found["ip"], "-batch", "-")
	cmd.Stdin, cmd.ExtraFiles = strings.NewReader(commands), []*os.File{w.namespace}
	return cmd.CombinedOutput()
}

// plug connects the node whose first process is pid, and returns the commands that
// set up its end. A node keeps its MAC address, which its neighbours have cached.
func (w *network) plug(number, pid int) string {
	output, err := w.ip(fmt.Sprintf("link add %[1]s type veth peer name eth0 address 02:00:00:00:00:%02[2]x netns %[3]d\nlink set %[1]s master switch up\n", nodeName(number), number, pid))
	require.NoError(w.t, err, "%s", output)
	commands := []string{"link set lo up", "link set eth0 up", "address add " + nodeIP(number) + "/24 dev eth0", "route add " + serviceRange + " dev eth0"}
	for other := 1; other <= w.size; other++ {
		if other != number {
			commands = append(commands, "route add "+podRange(other)+" via "+nodeIP(other))
		}
	}
	return strings.Join(commands, "\n") + "\n"
}

// unplug silences a node that is off. A Dialer keeps its namespace alive, and the
// kernel would go on answering and forwarding there.
func (w *network) unplug(number int) {
	_, _ = w.ip("link delete " + nodeName(number) + "\n") // without a Dialer, the link went with the namespace
}

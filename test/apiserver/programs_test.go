//go:build apiserver

package apiserver

import (
	"context"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/stretchr/testify/require"
)

// process is a program that the test has started. It ends with the test at the latest.
type process struct {
	cmd *exec.Cmd
	// wait returns stdout and stderr together.
	wait func() (output string, exitCode int)
}

func (s *server) begin(stdin, program string, args ...string) process {
	var output strings.Builder
	ctx, cancel := context.WithTimeout(s.t.Context(), 3*patience) // so that a test which hangs still cleans up
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &output, &output
	require.NoError(s.t, cmd.Start())
	p := process{cmd, sync.OnceValues(func() (string, int) {
		_ = cmd.Wait() // the exit code says it
		return output.String(), cmd.ProcessState.ExitCode()
	})}
	s.t.Cleanup(func() {
		if output, _ := p.wait(); s.t.Failed() {
			s.t.Log(args, output)
		}
	})
	return p
}

func (s *server) kubectl(kubeconfig, stdin string, args ...string) (output string, exitCode int) {
	return s.begin(stdin, "kubectl", append([]string{"--kubeconfig=" + kubeconfig, "--cache-dir=" + s.t.TempDir()}, args...)...).wait()
}

// mustKubectl runs it as an administrator, and it has to succeed.
func (s *server) mustKubectl(args ...string) string {
	s.t.Helper()
	output, code := s.kubectl(s.admin, "", args...)
	require.Zero(s.t, code, output)
	return output
}

// install applies the controller's role and the custom resources, and returns when those are served.
func (s *server) install() {
	s.mustKubectl("apply", "--validate=false", "-f", "../../deploy/controller-role.yaml")
	s.until("the custom resources are served", func() bool { _, code := s.kubectl(s.admin, "", "get", "rolls,nodeshutdowns"); return code == 0 })
}

// controller is one replica.
type controller struct {
	process
	server *server
	url    string
}

// startController returns when the replica has listed the cluster.
func (s *server) startController(flags ...string) controller {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	require.NoError(s.t, free.Close())
	account := s.kubeconfig("system:serviceaccount:kube-system:winddown-controller")
	c := controller{s.begin("", winddown, append([]string{"controller", "--kubeconfig=" + account, "--listen=" + free.Addr().String()}, flags...)...), s, "http://" + free.Addr().String()}
	s.until("the controller is ready", func() bool { return c.get("/readyz") != "" })
	return c
}

// get is empty unless the answer is 200.
func (c controller) get(path string) string {
	resp, err := http.Get(c.url + path)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); resp.StatusCode == http.StatusOK {
		return string(body)
	}
	return ""
}

func (c controller) awaitMetric(line string) {
	c.server.t.Helper()
	c.server.until("the controller's metrics have "+line, func() bool { return strings.Contains(c.get("/metrics"), "\nwinddown_"+line+"\n") })
}

func (c controller) stop() {
	require.NoError(c.server.t, c.cmd.Process.Signal(syscall.SIGTERM))
	c.wait()
}

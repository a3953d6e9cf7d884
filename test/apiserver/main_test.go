//go:build apiserver

// Package apiserver tests the real binary against a real API server that has no nodes. The
// tests report for each kubelet and speak for each agent, with that node's credentials. The
// controller has the shipped role, and no more. None of this needs root.
package apiserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/winddown-dev/winddown/internal/api/resource"
)

// patience is far more than any step takes. Only a failing test waits for it.
const patience = 90 * time.Second

var winddown string

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	dir, err := os.MkdirTemp("", "winddown-apiserver")
	if winddown = filepath.Join(dir, "winddown"); err == nil {
		build := exec.Command("go", "build", "-o", winddown, "../../cmd/winddown")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// server is an API server on loopback. Its client is an administrator's.
type server struct {
	client.Client
	t     *testing.T
	env   *envtest.Environment
	admin string
}

// start runs one of the test's own, which authorizes and admits as a cluster's does.
func start(t *testing.T) *server {
	t.Parallel()
	s := &server{t: t, env: &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: patience, ControlPlaneStopTimeout: patience}}
	s.env.ControlPlane = envtest.ControlPlane{
		Etcd: &envtest.Etcd{Path: s.find("etcd")}, APIServer: &envtest.APIServer{Path: s.find("kube-apiserver")}, KubectlPath: s.find("kubectl"),
	}
	s.env.ControlPlane.APIServer.Configure().Set("authorization-mode", "Node,RBAC").Set("enable-admission-plugins", "NodeRestriction").Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").Set("shutdown-watch-termination-grace-period", "1s")
	config, err := s.env.Start()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.env.Stop()) })

	kinds := runtime.NewScheme()
	resource.AddToScheme(kinds)
	require.NoError(t, scheme.AddToScheme(kinds))
	s.Client, err = client.New(config, client.Options{Scheme: kinds})
	require.NoError(t, err)
	s.admin = s.kubeconfig("admin", "system:masters")
	return s
}

func (s *server) find(program string) string {
	path, err := exec.LookPath(program)
	require.NoError(s.t, err, `put it on PATH, or let "make test-apiserver" install it`)
	return path
}

// kubeconfig returns the file with a user's credentials.
func (s *server) kubeconfig(name string, groups ...string) string {
	user, err := s.env.AddUser(envtest.User{Name: name, Groups: groups}, nil)
	require.NoError(s.t, err)
	text, err := user.KubeConfig()
	require.NoError(s.t, err)
	path := filepath.Join(s.t.TempDir(), "kubeconfig")
	require.NoError(s.t, os.WriteFile(path, text, 0o600))
	return path
}

// until polls for something that has to come about.
func (s *server) until(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

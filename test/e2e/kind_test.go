//go:build e2e && kind

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// TestKind runs its scenarios in turn on one cluster, which takes long to boot.
func TestKind(t *testing.T) {
	nodes := rig.StartKind(t, tools)
	node{nodes[0], t}.mendAPIServer()
	f := newFleet(t, nodes, "controller.enabled=true", "guard.enabled=true")
	f.testChart()
	t.Run("doctor runs in an agent's pod", func(t *testing.T) {
		f.worker().Until("its kubelet is back", func() bool {
			status, _ := f.worker().get("http://127.0.0.1:10248/healthz")
			return status == http.StatusOK
		})
		diagnosis := f.admin().Run(kubectl("--namespace=kube-system", "exec", f.worker().agentPod().Name, "--", "winddown", "doctor")...)
		assert.Contains(t, diagnosis, "Yes: winddown")
		t.Log(diagnosis)
	})
	t.Run("the guard is reached by its Service, and survives an upgrade", func(*testing.T) {
		f.worker().deployHere("Pod", actors.HandingOver("0s", 10, simplePod("leader")))
		f.admin().awaitGuarded("leader")
	})

	service := f.loadAService()
	t.Run("a worker is powered off under load", func(t *testing.T) {
		n := f.worker()
		t0, failed := service.powerOffUnderLoad(t, n)
		assert.Zero(t, failed)
		n.verify(t, t0, service.pod)
		assert.Equal(t, api.Complete, n.lastReport().Shutdown.Outcome)
		f.nodes[1].AwaitRunning(t0, service.pod)
		t.Log("the replacement runs on", f.nodes[1].Name)
		n.Boot()
		n.awaitUncordoned()
		t.Log(n.Name, "is back, and uncordoned")
	})
	t.Run("the same under the kubelet's graceful node shutdown", func(t *testing.T) {
		n := f.worker()
		n.Run("sh", "-c", `sed -i 's/^shutdownGracePeriod: .*/shutdownGracePeriod: 120s/; s/^shutdownGracePeriodCriticalPods: .*/shutdownGracePeriodCriticalPods: 10s/' /var/lib/kubelet/config.yaml`)
		n.Run("systemctl", "restart", "kubelet")
		n.awaitMetric("enforcing 0")
		before := n.lastReport().Shutdown.StartedAt
		service.spread(f)
		t0, _ := service.powerOffUnderLoad(t, n)
		n.verify(t, t0, service.pod)
		assert.Equal(t, before, n.lastReport().Shutdown.StartedAt, "winddown stood aside")
	})
	t.Run("the control plane stops its API server and etcd last", f.theControlPlaneStopsLast)
}

// mendAPIServer adds the flag that kubeadm leaves out. It comes before anything else is
// installed, since the API server's restart also restarts the scheduler.
func (n node) mendAPIServer() {
	// The kubelet would take a temporary file beside the manifest for a pod.
	n.Run("sh", "-ec", `cd /etc/kubernetes
sed 's/^\( *- \)kube-apiserver$/&\n\1`+podspec.EndWatchesFlag+`/' manifests/kube-apiserver.yaml >mended.yaml
grep -q -e `+podspec.EndWatchesFlag+` mended.yaml
mv mended.yaml manifests/kube-apiserver.yaml`)
	n.Until("the API server is back with its flag", func() bool {
		mirror, err := n.API.CoreV1().Pods("kube-system").Get(n.t.Context(), "kube-apiserver-"+n.Name, metav1.GetOptions{})
		running, _, _ := n.Try("sh", "-c", "cat /proc/[0-9]*/cmdline")
		return err == nil && podspec.IsReady(mirror) && slices.Contains(mirror.Spec.Containers[0].Command, podspec.EndWatchesFlag) &&
			strings.Contains(running, podspec.EndWatchesFlag)
	})
}

// loadedService has a replica on each worker, and its client on the control plane.
type loadedService struct {
	pod   *corev1.Pod
	admin node
}

func (f fleet) loadAService() loadedService {
	s := loadedService{webPod("web"), f.admin()}
	s.admin.Deploy("Deployment", s.pod)
	s.spread(f)
	service, err := s.admin.API.CoreV1().Services("default").Get(f.t.Context(), "web", metav1.GetOptions{})
	require.NoError(f.t, err)
	s.admin.deployHere("Pod", actors.Client("client", "http://"+service.Spec.ClusterIP+":8080/ready"))
	return s
}

// spread starts the replicas anew, each while the other worker is cordoned.
func (s loadedService) spread(f fleet) {
	s.admin.Run(kubectl("scale", "deployment/web", "--replicas=0")...)
	s.admin.Until("no replica is left", func() bool { return len(s.admin.Pods(s.pod)) == 0 })
	for i, replicas := range []string{"1", "2"} {
		n, other := f.nodes[1+i], f.nodes[2-i]
		other.setUnschedulable(true)
		s.admin.Run(kubectl("scale", "deployment/web", "--replicas="+replicas)...)
		n.Until("a replica is ready on "+n.Name, func() bool {
			return slices.ContainsFunc(n.podsHere("default", "app=web"), func(p corev1.Pod) bool { return podspec.IsReady(&p) })
		})
		other.setUnschedulable(false)
	}
}

// powerOffUnderLoad counts failures until the Service has been whole for five seconds.
func (s loadedService) powerOffUnderLoad(t *testing.T, n node) (t0 time.Time, failed int) {
	count := func(since time.Time, what string) int { return len(s.admin.Log("client").Since(since).Only(what)) }
	awaitWhole := func() {
		since := time.Now()
		s.admin.Until("the Service is whole", func() bool {
			if count(since, actors.Failed) > 0 {
				since = time.Now()
			}
			return count(since, actors.Served) > 6*50 // longer than a request may hang
		})
	}
	awaitWhole()
	t0 = n.powerOff()
	off := time.Since(t0)
	awaitWhole()
	failed = count(t0, actors.Failed)
	t.Logf("%d of %d requests failed; the node was off after %s", failed, failed+count(t0, actors.Served), off.Round(100*time.Millisecond))
	return t0, failed
}

func (f fleet) theControlPlaneStopsLast(t *testing.T) {
	n := f.admin()
	t0 := n.powerOff()
	// at returns when a component first logged that, since the power-off.
	at := func(component, text string) time.Time {
		for line := range strings.Lines(n.Output("kube-system_" + component + "-*/*")) {
			stamp, _, _ := strings.Cut(line, " ")
			if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil && at.After(t0) && strings.Contains(line, text) {
				t.Logf("%s logged %q after %s", component, text, at.Sub(t0).Round(100*time.Millisecond))
				return at
			}
		}
		require.Fail(t, component+" never logged "+text)
		return time.Time{}
	}
	resident := n.Log("resident0").Since(t0).At(t, "logs", actors.Exit)
	scheduler, apiServer := at("kube-scheduler", "Requested to terminate"), at("kube-apiserver", "Shutting down")
	assert.IsIncreasing(t, []time.Time{resident, scheduler, apiServer, at("kube-apiserver", "Stopped listening"), at("etcd", "received signal")})

	doc := n.lastReport()
	assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
	assert.Equal(t, api.Done, stepOf(doc.Shutdown.Steps, api.Receipt).Result)
	for _, w := range doc.Waves {
		t.Logf("wave %s: %s to %s", w.Name, w.Start, w.End)
	}
	for _, p := range doc.Pods {
		for _, c := range p.Containers {
			assert.False(t, c.Name == "kube-apiserver" && c.Killed, "the API server was killed")
		}
	}
	t.Log("containers killed:", doc.Killed())
}

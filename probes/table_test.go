package probes

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// script answers each command with its next letter: + passes, - fails, t times
// out, and e cannot be run.
type script struct {
	mu      sync.Mutex
	results map[string]string
}

func (s *script) Exec(_ context.Context, _ string, command []string, _ time.Duration) (int32, []byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.results[command[0]][0]
	s.results[command[0]] = s.results[command[0]][1:]
	return map[byte]int32{'-': 1}[next], nil, map[byte]error{'t': context.DeadlineExceeded, 'e': errors.New("broken")}[next]
}

func execProbe(command string) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{command}}}}
}

func podWith(c corev1.Container) Pod {
	c.Name = "app"
	return Pod{
		Spec: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "u"}, Spec: corev1.PodSpec{Containers: []corev1.Container{c}}},
		IPs:  []string{"127.0.0.1", "127.0.0.2"}, Running: map[string]Instance{"app": {"id", time.Now()}},
	}
}

func TestProbeState(t *testing.T) {
	slow, twice := execProbe("ready"), execProbe("ready")
	slow.InitialDelaySeconds, twice.SuccessThreshold = 20, 2
	for name, tt := range map[string]struct {
		container corev1.Container
		results   map[string]string
		// want has the readiness after each round, ten seconds apart.
		want string
	}{
		"three failures in a row": {corev1.Container{ReadinessProbe: execProbe("ready")}, map[string]string{"ready": "-+--+-t-+"}, "nyyyyyyny"},
		"a success threshold":     {corev1.Container{ReadinessProbe: twice}, map[string]string{"ready": "+-++"}, "nnny"},
		"errors are discarded":    {corev1.Container{ReadinessProbe: execProbe("ready")}, map[string]string{"ready": "ee+--eee-"}, "yyyyn"},
		"an initial delay":        {corev1.Container{ReadinessProbe: slow}, map[string]string{"ready": "+"}, "nny"},
		"a startup probe first": {
			corev1.Container{StartupProbe: execProbe("start"), ReadinessProbe: execProbe("ready")}, map[string]string{"start": "--+", "ready": "-+"}, "nnny",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				table := NewTable(&script{results: tt.results})
				defer table.Close()
				table.Update([]Pod{podWith(tt.container)})
				var got string
				for i := range tt.want {
					if i > 0 {
						time.Sleep(10 * time.Second)
					}
					synctest.Wait()
					addresses, _ := table.Addresses()
					got += map[int]string{0: "n", 2: "y"}[len(addresses.Ready)]
				}
				assert.Equal(t, tt.want, got)
			})
		})
	}
}

func TestVerdict(t *testing.T) {
	table := NewTable(nil)
	defer table.Close()
	pod := podWith(corev1.Container{ReadinessProbe: execProbe("ready")})
	reason := func() string {
		table.Update([]Pod{pod})
		addresses, _ := table.Addresses()
		return append(addresses.NotReady, addresses.Ready...)[0].Reason
	}

	pod.Spec.Status.ContainerStatuses = []corev1.ContainerStatus{{ContainerID: "containerd://earlier", Ready: true}}
	assert.Equal(t, "container app: readiness probe: the kubelet reports no success", reason())
	pod.Spec.Status.ContainerStatuses[0].ContainerID = "containerd://id"
	assert.Empty(t, reason())

	_, changed := table.Addresses()
	reason()
	select {
	case <-changed:
		t.Error("nothing has changed")
	default:
	}

	pod.Terminating = true
	assert.Equal(t, "the pod is terminating", reason())
	addresses, _ := table.Addresses()
	assert.True(t, addresses.NotReady[0].Serving)
	pod.Spec.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "lb"}}
	assert.Equal(t, "readiness gate lb is not true", reason())
	pod.Spec.Spec.InitContainers = []corev1.Container{{Name: "migrate"}, {Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
	assert.Equal(t, "container proxy: not running", reason())
}

func TestAProbeOfTheNodesLoopbackIsLeftToTheKubelet(t *testing.T) {
	table := NewTable(nil)
	defer table.Close()
	pod := podWith(corev1.Container{ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Host: "127.0.0.1"}}}})
	pod.OffNode, pod.Spec.Status.ContainerStatuses = true, []corev1.ContainerStatus{{ContainerID: "containerd://id", Ready: true}}
	table.Update([]Pod{pod})
	addresses, _ := table.Addresses()
	assert.Len(t, addresses.Ready, 2)
}

func TestEachAddressIsProbed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	c := *targetAt(server.Listener).Container
	c.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get("/")}}
	table := NewTable(nil)
	defer table.Close()
	table.Update([]Pod{podWith(c)})
	for {
		addresses, changed := table.Addresses()
		if len(addresses.Ready) > 0 && addresses.NotReady[0].Reason != "container app: readiness probe: no result yet" {
			require.Equal(t, "127.0.0.2", addresses.NotReady[0].IP)
			return
		}
		<-changed
	}
}

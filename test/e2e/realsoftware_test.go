//go:build e2e

package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

func TestRealSoftwareOutlivesARebootOfAllWorkersAndARoll(t *testing.T) { testRealSoftware(t, 0) }

// testRealSoftware has the workers stay off for bootTime, after a plain reboot and in a roll. The control plane takes no
// workloads, so each worker's pods can go only to the other.
func testRealSoftware(t *testing.T, bootTime time.Duration) {
	c := startCluster(t, 2, rig.Options{Patience: 2*time.Minute + bootTime})
	members := c.deployEtcd()
	apps := []app{newApp("one", c.workers[0]), newApp("two", c.workers...)}
	c.deploy(apps...)
	c.Run(kubectl("taint", "node", c.Name, "node-role.kubernetes.io/control-plane:NoSchedule")...)
	traffic := clients{"one replica behind Traefik": c.throughTraefik("one", 8001), "two replicas behind Traefik": c.throughTraefik("two", 8002)}
	for _, worker := range c.workers {
		worker.awaitMetric("inhibitor_held 1")
	}
	traffic.awaitSteady()

	writer, t0, explained := c.startWriter(), time.Now(), false
	c.rebootWorkers(plainReboot, func(worker node) {
		assert.Empty(t, worker.harm())
		worker.logStepsOnFailure()
		if other := c.workers[1-slices.Index(c.workers, worker)]; !explained {
			explained = true
			assert.Regexp(t, `Waiting +logind .*(Disruption budget|Service)`, c.stageOf(other))
			assert.Regexp(t, `Stage: +Waiting\. .*(Disruption budget|Service)`, other.Run("winddown", "status"))
		}
		time.Sleep(bootTime)
	})
	c.awaitQuorum(members)
	c.rollAllNodes(bootTime)
	c.awaitQuorum(members)
	traffic.stop(c, apps...)
	traffic.verifyNoneFailed(t, t0)

	written, longestGap := writer()
	t.Logf("%d writes, at most %s apart", written, longestGap)
	assert.Less(t, longestGap, 5*time.Second, "the quorum holds: an election takes up to 2 s, and a boot much longer")
	assert.Equal(t, written, strings.Count(c.Run("etcdctl", "--endpoints="+etcdURL(c.workers[0], etcdClients), "get", "--prefix", "--keys-only", "ack"), "ack"), "no write is lost")
}

// throughTraefik runs a Traefik that follows the Ingress for one Service.
func (c cluster) throughTraefik(service string, port int) *rig.Traffic {
	address := fmt.Sprint("127.0.0.1:", port)
	c.Run(kubectl("create", "ingress", service, fmt.Sprintf("--rule=/*=%s:%d", service, actors.Port))...)
	c.Run(kubectl("label", "ingress", service, "app="+service)...)
	c.Run("systemd-run", "--unit=traefik-"+service, "--setenv=KUBECONFIG=/etc/kubernetes/admin.conf", "/rig/bin/traefik", "--global.checkNewVersion=false",
		"--entryPoints.web.address="+address, "--providers.kubernetesIngress.labelSelector=app="+service)
	return c.Through(address)
}

const etcdClients, etcdPeers = 12379, 12380

func etcdURL(n node, port int) string {
	return fmt.Sprintf("http://%s:%d", n.Object().Status.Addresses[0].Address, port)
}

// deployEtcd runs a member on each node, with its data on that node's disk, under a
// disruption budget that lets one be down.
func (c cluster) deployEtcd() *corev1.Pod {
	var peers []string
	for _, n := range c.nodes() {
		peers = append(peers, n.Name+"="+etcdURL(n, etcdPeers))
	}
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	clientURL, peerURL := fmt.Sprint("http://$(IP):", etcdClients), fmt.Sprint("http://$(IP):", etcdPeers)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "etcd", Labels: map[string]string{"app": "etcd"}}, Spec: corev1.PodSpec{
		HostNetwork: true,
		Tolerations: []corev1.Toleration{{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists}},
		Containers: []corev1.Container{{
			Name: "etcd", Image: actors.Image, ImagePullPolicy: corev1.PullNever, Env: []corev1.EnvVar{field("NODE", "spec.nodeName"), field("IP", "status.hostIP")},
			Command: []string{
				"/etcd", "--name=$(NODE)", "--data-dir=/data", "--log-level=error", "--initial-cluster=" + strings.Join(peers, ","),
				"--listen-client-urls=" + clientURL, "--advertise-client-urls=" + clientURL, "--listen-peer-urls=" + peerURL, "--initial-advertise-peer-urls=" + peerURL,
			},
			ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/health", Port: intstr.FromInt32(etcdClients)}}, PeriodSeconds: 1, TimeoutSeconds: 3},
			VolumeMounts:   []corev1.VolumeMount{{Name: "program", MountPath: "/etcd", ReadOnly: true}, {Name: "data", MountPath: "/data"}},
		}},
		Volumes: []corev1.Volume{
			{Name: "program", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/rig/bin/etcd"}}},
			{Name: "data", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/members"}}},
		},
	}}
	return c.deployMembers(pod)
}

// startWriter writes ten keys a second, each to the first member that takes it. Its result
// ends that, and returns how many were acknowledged and the longest time between two.
func (c cluster) startWriter() (stop func() (written int, longestGap time.Duration)) {
	var urls []string
	for _, n := range c.nodes() {
		urls = append(urls, etcdURL(n, etcdClients)+"/v3/kv/put")
	}
	client := &http.Client{Timeout: 500 * time.Millisecond, Transport: &http.Transport{DialContext: c.Dialer(), DisableKeepAlives: true}}
	put := func(url string, n int) bool {
		response, err := client.Post(url, "application/json", strings.NewReader(fmt.Sprintf(`{"key": %q}`, base64.StdEncoding.EncodeToString(fmt.Append(nil, "ack", n)))))
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	ctx, cancel := context.WithCancel(c.t.Context())
	var wg sync.WaitGroup
	written, longestGap, last := 0, time.Duration(0), time.Now()
	wg.Go(func() {
		for clock.Sleep(ctx, 100*time.Millisecond) {
			acknowledged := slices.ContainsFunc(urls, func(url string) bool { return put(url, written) })
			if longestGap = max(longestGap, time.Since(last)); acknowledged {
				written, last = written+1, time.Now()
			}
		}
	})
	return func() (int, time.Duration) {
		cancel()
		wg.Wait()
		return written, longestGap
	}
}

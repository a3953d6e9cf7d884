//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// fuseServer serves the node's folder source at the staging path, and notes at its
// signal whether that is still mounted. Like Mountpoint's pod it has no volume that
// gives it away, so only its label says that it is storage.
func fuseServer(source string) *corev1.Pod {
	pod := actors.Pod("server", 30, actors.Main("app", "0s").With(
		"-child=/usr/bin/nsenter --mount=/proc/1/ns/mnt /usr/bin/bindfs -f "+source+" "+stagingMount,
		"-look=/proc/1/root"+stagingMount+"/records"))
	pod.Labels["s3.csi.aws.com/mountpoint-version"] = "1.19.0"
	pod.Spec.HostPID = true
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	mountHost(&pod.Spec, nil)
	return pod
}

// fuseClient writes to its CSI volume until a second after its signal. The rig has no
// CSI driver, so the client sees the volume through the kubelet's folder.
func fuseClient() *corev1.Pod {
	pod := actors.Pod("client", 30, actors.Main("app", "1s").With("-records=/pods/*/volumes/kubernetes.io~csi/*/mount/records"))
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "pods", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/kubelet/pods"}}})
	c := &pod.Spec.Containers[0]
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "pods", MountPath: "/pods", MountPropagation: new(corev1.MountPropagationHostToContainer)})
	return pod
}

func TestAVolumesServerOutlivesItsClient(t *testing.T) {
	n := start(t, rig.Options{Files: map[string]string{"/srv/bucket/records": ""}})
	n.Run("mkdir", "-p", stagingMount)
	server, client := n.Deploy("Deployment", fuseServer("/srv/bucket")), n.Deploy("Pod", n.withClaim(fuseClient()))
	n.awaitKnown(server, client)
	n.Until("the server has mounted", func() bool {
		_, _, code := n.Try("test", "-e", stagingMount+"/records")
		return code == 0
	})
	published := "/var/lib/kubelet/pods/" + string(n.Pods(client)[0].UID) + "/volumes/kubernetes.io~csi/pv-1/mount"
	n.Run("mkdir", "-p", published)
	n.Run("mount", "--bind", stagingMount, published)
	n.awaitLog(client, "app", "wrote")

	t0 := n.powerOff()
	n.verify(t, t0, client, server)
	n.inOrder(t, t0, client, server)
	assert.Equal(t, []string{"app saw:false"}, n.Log("server").Only("saw:true", "saw:false"), "the volume is unmounted before its server is signalled")

	log := n.Log("client")
	assert.False(t, log.Has("app", actors.Failed), "a write failed")
	assert.NotEmpty(t, log.Since(log.At(t, "app", actors.Term).Add(time.Millisecond)).Only("wrote"), "the client writes while it stops")
	assert.Equal(t, len(log.Only("wrote")), strings.Count(n.Read("/srv/bucket/records"), "\n"), "each acknowledged write is on the server's disk")

	doc := n.lastReport()
	assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
	assert.Equal(t, api.Done, stepOf(entryOf(t, doc, client).Steps, api.Unmount).Result)
}

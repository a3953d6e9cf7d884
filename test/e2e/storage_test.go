//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

const stagingMount = "/var/lib/kubelet/plugins/kubernetes.io/csi/disk.test/0a1b/globalmount"

// withClaim gives pod a bound claim, on a directory of the node.
func (n node) withClaim(pod *corev1.Pod) *corev1.Pod {
	meta, size := metav1.ObjectMeta{Name: pod.Name}, corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	_, err := n.API.CoreV1().PersistentVolumes().Create(n.t.Context(), &corev1.PersistentVolume{ObjectMeta: meta, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/tmp"}},
	}}, metav1.CreateOptions{})
	require.NoError(n.t, err)
	_, err = n.API.CoreV1().PersistentVolumeClaims("default").Create(n.t.Context(), &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
		VolumeName: pod.Name, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}}, metav1.CreateOptions{})
	require.NoError(n.t, err)
	return withVolume(pod, "/data", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name}})
}

func withVolume(pod *corev1.Pod, path string, source corev1.VolumeSource) *corev1.Pod {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "extra", VolumeSource: source})
	c := &pod.Spec.Containers[0]
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "extra", MountPath: path})
	return pod
}

// mountLikeCSI stages a file system and publishes it to pod, where a CSI driver would.
func (n node) mountLikeCSI(pod *corev1.Pod) (published string) {
	published = "/var/lib/kubelet/pods/" + string(n.Pods(pod)[0].UID) + "/volumes/kubernetes.io~csi/pv-1/mount"
	n.Run("mkdir", "-p", stagingMount, published)
	n.Run("mount", "-t", "tmpfs", "disk", stagingMount)
	n.Run("touch", stagingMount+"/mounted")
	n.Run("mount", "--bind", stagingMount, published)
	return published
}

// driverPod mounts on the host as a CSI driver does, and notes at its signal
// whether the volume is still staged.
func driverPod() *corev1.Pod {
	pod := actors.Pod("driver", 30, actors.Main("app", "200ms").ExecHook("0s").With("-look="+stagingMount+"/mounted"))
	withVolume(pod, "/var/lib/kubelet", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/kubelet"}})
	pod.Spec.Containers[0].VolumeMounts[1].MountPropagation = new(corev1.MountPropagationHostToContainer)
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "plugins", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/kubelet/plugins"}}})
	return pod
}

// A mount that outlives its storage pods hangs the reboot (siderolabs/talos#7137).
func TestABusyMountKeepsStoragePodsRunning(t *testing.T) {
	n := start(t, rig.Options{})
	db, driver, logs := n.Deploy("Pod", n.withClaim(simplePod("db"))), n.Deploy("DaemonSet", driverPod()), n.Deploy("DaemonSet", simplePod("logs"))
	n.awaitKnown(db, driver, logs)
	published := n.mountLikeCSI(db)
	n.Run("systemd-run", "--service-type=exec", "--working-directory="+published, "sleep", "600")

	t0 := time.Now()
	stdout, stderr, code := n.Try("winddown", "stop", "--all", "-o", "json")
	require.Equal(t, 1, code, stderr)
	n.verify(t, t0, db, logs)
	assert.Empty(t, n.Log("driver").Since(t0))

	doc := decode[api.Document](t, stdout)
	assert.Equal(t, api.Partial, doc.Shutdown.Outcome)
	assert.Equal(t, api.Failed, stepOf(entryOf(t, doc, db).Steps, api.Unmount).Result)
	assert.Contains(t, stepOf(entryOf(t, doc, driver).Steps, api.Stop).Detail, published)
}

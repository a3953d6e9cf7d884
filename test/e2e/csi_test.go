//go:build e2e

package e2e

import (
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// oneUse is what a driver is asked from a volume's attach to its detach.
var oneUse = []string{"stage", "publish", "unpublish", "unstage"}

func csiNodePlugin() *corev1.Pod {
	pod := actors.Pod("csi-node", 30, actors.Main("app", "0s"))
	c := &pod.Spec.Containers[0]
	c.Command, c.Args = []string{"/usr/local/bin/csidriver", "$(NODE)", csiCalls}, nil
	c.Env = []corev1.EnvVar{{Name: "NODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}}}
	c.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	mountHost(&pod.Spec, nil)
	for name, path := range map[string]string{"pods": "/var/lib/kubelet/pods", "plugins": "/var/lib/kubelet/plugins", "registry": "/var/lib/kubelet/plugins_registry", "disks": "/dev/disks"} {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: new(corev1.HostPathDirectoryOrCreate)}}})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, MountPropagation: new(corev1.MountPropagationBidirectional)})
	}
	return pod
}

// writer returns a pod that writes to d until half a second after its signal.
func (c cluster) writer(d *disk) *corev1.Pod {
	meta, size := metav1.ObjectMeta{Name: d.name}, corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("8Mi")}
	modes, mode := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, corev1.PersistentVolumeFilesystem
	pod := withVolume(actors.Pod(d.name, 30, actors.Main("app", "500ms").With("-records=/data/records")), "/data",
		corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: d.name}})
	if app := &pod.Spec.Containers[0]; d.raw {
		mode, app.VolumeMounts, app.VolumeDevices = corev1.PersistentVolumeBlock, app.VolumeMounts[:1], []corev1.VolumeDevice{{Name: "extra", DevicePath: "/data/records"}}
	}
	_, err := c.API.CoreV1().PersistentVolumes().Create(c.t.Context(), &corev1.PersistentVolume{ObjectMeta: meta, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, VolumeMode: &mode,
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: csiDriver, VolumeHandle: d.name}},
	}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	_, err = c.API.CoreV1().PersistentVolumeClaims("default").Create(c.t.Context(), &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
		VolumeName: d.name, AccessModes: modes, VolumeMode: &mode, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	return pod
}

func (a attacher) awaitWrites(n node, since time.Time, disks ...*disk) {
	a.t.Helper()
	for _, d := range disks {
		a.until(d.name+" is written on "+n.Name, func() bool { return n.Log(d.name).Since(since).Has("app", "wrote") })
	}
}

// verifyDetach checks that n had let go of d after that many uses, with each write on it.
func (n node) verifyDetach(t *testing.T, d *disk, uses int) {
	require.Len(t, d.detaches, 1, d.name)
	log := n.Log(d.name)
	assert.Equal(t, detach{calls: slices.Repeat(oneUse, uses), records: len(log.Only("wrote"))}, d.detaches[0], d.name)
	assert.False(t, log.Has("app", actors.Failed), "a write to %s failed", d.name)
}

// The controller manager forces a detach after six minutes, and only from a node that is
// not ready. No wait here lasts that long.
func TestAttachedVolumesFollowTheirPods(t *testing.T) {
	moving, staying := []*disk{newDisk(t, "db", false), newDisk(t, "raw-db", true)}, []*disk{newDisk(t, "cache", false), newDisk(t, "raw-cache", true)}
	loops := [][]rig.Loop{{rig.NewLoop(t), rig.NewLoop(t)}, {rig.NewLoop(t), rig.NewLoop(t)}}
	c := startCluster(t, 1, rig.Options{Config: "settle: 0s", KubeletConfig: "nodeStatusUpdateFrequency: 1s\n", Patience: 40 * time.Second})
	a, worker := attacher{c, slices.Concat(moving, staying)}, c.workers[0]
	for i, n := range c.nodes() {
		for _, loop := range loops[i] { // for the kubelet to hold raw volumes with
			require.NoError(t, loop.PlugAt(n.Path("/dev/"+loop.Name)))
		}
	}
	c.setUnschedulable(true)
	c.Deploy("DaemonSet", csiNodePlugin())
	var pods []*corev1.Pod
	for i := range moving {
		pods = append(pods, c.Deploy("StatefulSet", c.writer(moving[i])), c.Deploy("Pod", c.writer(staying[i])))
	}
	a.awaitWrites(worker, time.Time{}, a.disks...)
	worker.awaitKnown(pods...)
	c.setUnschedulable(false)
	t.Run("the chart lets an agent clear a volume, and no more", func(t *testing.T) { c.testVolumePolicy(t, worker) })

	t0 := time.Now()
	doc := decode[api.Document](t, worker.Run("winddown", "stop", "--all", "-o", "json"))
	defer worker.logStepsOnFailure()
	require.Empty(t, worker.Object().Status.VolumesInUse)
	a.awaitWrites(c.node, t0, moving...)
	t.Log("the writers were back after", time.Since(t0))
	t.Run("a volume moves while its node is held, with every acknowledged write", func(t *testing.T) {
		assert.True(t, worker.kubeletIsPaused())
		assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
		worker.verify(t, t0, pods...)
		for _, d := range moving {
			worker.verifyDetach(t, d, 1)
		}
		for _, pod := range pods {
			assert.Contains(t, stepOf(entryOf(t, doc, pod).Steps, api.Unmount).Detail, "cleared 1 volume(s)", pod.Name)
		}
		for _, loop := range loops[1] {
			assert.False(t, loop.Attached())
		}
	})

	resumed := time.Now()
	worker.Run("winddown", "resume")
	a.awaitWrites(worker, resumed, staying...)
	t.Run("after an undo the kubelet mounts what stayed", func(t *testing.T) {
		for _, d := range staying {
			assert.Empty(t, d.detaches)
			assert.Equal(t, slices.Concat(oneUse, oneUse[:2]), worker.callsFor(d))
			assert.Contains(t, worker.Object().Status.VolumesInUse, corev1.UniqueVolumeName("kubernetes.io/csi/"+csiDriver+"^"+d.name))
		}
	})

	worker.Until("the driver is ready", func() bool {
		return !slices.ContainsFunc(c.Pods(csiNodePlugin()), func(p corev1.Pod) bool { return !podspec.IsReady(&p) })
	})
	worker.awaitMetric("inhibitor_held 1")
	worker.powerOff()
	for _, d := range staying {
		require.NoError(t, c.API.CoreV1().Pods("default").Delete(t.Context(), d.name, *metav1.NewDeleteOptions(0)))
	}
	a.until("the other disks are detached", func() bool { return staying[0].on == "" && staying[1].on == "" })
	t.Run("a node that is off holds no volume back", func(t *testing.T) {
		assert.Equal(t, api.Complete, worker.lastReport().Shutdown.Outcome)
		worker.verifyDetach(t, staying[0], 2)
		assert.Equal(t, slices.Repeat(oneUse, 2), staying[1].detaches[0].calls) // its second writer wrote over the first
	})
}

func (c cluster) testVolumePolicy(t *testing.T, own node) {
	manifests, err := exec.Command("helm", "template", "../../deploy/chart", "--namespace=kube-system", "--kube-version=1.34", "--set=mode=enforce",
		"--show-only=templates/agent-role.yaml", "--show-only=templates/agent-policy.yaml").CombinedOutput()
	require.NoError(t, err, "%s", manifests)
	c.Write("/tmp/agent.yaml", string(manifests))
	c.Run(kubectl("apply", "--validate=false", "-f", "/tmp/agent.yaml")...)
	patch := func(node, body string) error {
		return c.API.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath("/api/v1/nodes", node, "status").Param("dryRun", "All").
			SetHeader("Impersonate-User", "system:serviceaccount:kube-system:winddown").
			SetHeader("Impersonate-Extra-authentication.kubernetes.io%2Fnode-name", own.Name).Body([]byte(body)).Do(t.Context()).Error()
	}
	const clearAll = `{"status": {"volumesInUse": []}}`
	c.Until("the role and the policy are in force", func() bool { return patch(own.Name, clearAll) == nil && patch(c.Name, clearAll) != nil })
	assert.ErrorContains(t, patch(c.Name, clearAll), "only its own node")
	assert.NoError(t, patch(own.Name, `{"status": {"volumesInUse": ["`+string(own.Object().Status.VolumesInUse[0])+`"]}}`))
	for _, body := range []string{
		`{"status": {"volumesInUse": ["another"]}}`,
		`{"status": {"volumesAttached": null}}`,
		`{"status": {"capacity": {"cpu": "999"}}}`,
		`{"metadata": {"annotations": {"winddown.dev/cordoned": "now"}}}`,
	} {
		assert.ErrorContains(t, patch(own.Name, body), "change no other status", body)
	}
}

package inventory

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/fakecri"
	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
	"github.com/winddown-dev/winddown/test/actors"
)

func pod(name string) *corev1.Pod {
	p := actors.Pod(name, 7, actors.Sidecar("proxy", "1s"), actors.Main("app", "1s").Serving("tcp").SleepHook(2))
	p.UID = "u"
	return p
}

// see returns what an inventory with those sources makes of one running pod.
func see(t *testing.T, running *corev1.Pod, sources Sources) Pod {
	socket := filepath.Join(t.TempDir(), "s")
	l, err := net.Listen("unix", socket)
	require.NoError(t, err)
	var r fakecri.Runtime
	r.Serve(l)
	defer r.Stop()
	r.Start(running)
	client, err := runtime.Dial(socket)
	require.NoError(t, err)
	defer client.Close()

	inv := New(client, sources, zap.NewNop())
	pods, err := inv.Refresh(t.Context())
	require.NoError(t, err)
	require.NoError(t, inv.Save())
	require.Len(t, pods, 1)
	return pods[0]
}

func fromAPI(pods ...*corev1.Pod) func() ([]*corev1.Pod, bool) {
	return func() ([]*corev1.Pod, bool) { return pods, true }
}

func TestTheCacheKeepsTheOrderAndNoSecret(t *testing.T) {
	dir, web := t.TempDir(), pod("web")
	web.Annotations["kubectl.kubernetes.io/last-applied-configuration"] = "secret"
	web.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "A", Value: "secret"}}
	web.Spec.Containers[0].Args = []string{"--password=secret"}
	live := see(t, web, Sources{StateDir: dir, API: fromAPI(web)})
	assert.Equal(t, FromAPI, live.Source)
	data, err := os.ReadFile(dir + "/pods.json")
	require.NoError(t, err)
	assert.NotContains(t, string(data), "secret")

	for _, sources := range []Sources{{StateDir: dir}, {StateDir: dir, API: fromAPI()}} {
		cached := see(t, web, sources)
		assert.Equal(t, FromCache, cached.Source, "with the API server down, or the pod force-deleted")
		assert.Equal(t, live.Graph(), cached.Graph())
		assert.Equal(t, types.UID("u"), cached.Object)
	}
}

func TestCacheOfVersion1Opens(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/pods.json", []byte(`{"version":1,"data":{"u":{"object":"o","spec":{"spec":{
		"initContainers":[{"name":"proxy","restartPolicy":"Always"}],"containers":[{"name":"app"}]}}}}}`), 0o600))
	p := see(t, pod("web"), Sources{StateDir: dir})
	assert.Equal(t, ordering.Sidecar, p.Graph().Containers[0].Role)
	assert.Equal(t, types.UID("o"), p.Object)
}

func TestWithoutASpecTheRuntimesRecordStandsIn(t *testing.T) {
	p := see(t, pod("web"), Sources{})
	assert.Equal(t, FromRuntime, p.Source)
	graph := p.Graph()
	assert.EqualValues(t, 7, graph.Grace.Seconds())
	assert.Equal(t, ordering.Main, graph.Containers[0].Role)
	assert.True(t, graph.Containers[1].HasHook)
}

func TestAManifestWinsOverItsMirror(t *testing.T) {
	dir := t.TempDir()
	data, err := json.Marshal(pod("etcd"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(dir+"/etcd", data, 0o600))
	require.NoError(t, os.WriteFile(dir+"/broken.yaml", []byte("{"), 0o600))
	mirror := pod("etcd-n1")
	mirror.UID, mirror.Annotations[podspec.ConfigMirror], mirror.Spec.Priority = "mirror", "u", new(int32(5))

	p := see(t, pod("etcd-n1"), Sources{API: fromAPI(mirror), Identity: func() kubelet.Identity { return kubelet.Identity{NodeName: "n1", StaticPodPath: dir} }})
	assert.Equal(t, FromFile, p.Source)
	assert.Equal(t, types.UID("mirror"), p.Object)
	assert.Zero(t, podspec.Priority(p.Spec))
	assert.True(t, podspec.IsStatic(p.Spec))
}

func TestAWorkloadSuppliesItsPods(t *testing.T) {
	other := actors.Pod("web", 1, actors.Main("app", "1s"))
	p := see(t, pod("web-api-5d4f-x2x9z"), Sources{Files: []manifest.Pod{{Pod: other, Template: true}, {Pod: pod("web-api"), Template: true}}})
	assert.Equal(t, ordering.Sidecar, p.Graph().Containers[0].Role)
}

func TestADeletionCountsFromWhenItWasSeenWhateverTheClockSays(t *testing.T) {
	web := pod("web")
	deleted := web.DeepCopy()
	deleted.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(-time.Hour)))
	assert.Greater(t, see(t, web, Sources{API: fromAPI(deleted)}).Graph().Elapsed, time.Hour, "at first sight there is only the clock")

	inv, before := &Inventory{deleted: map[string]time.Time{}}, time.Now()
	inv.addDeletion(&Pod{Spec: web, Source: FromAPI}, nil)
	p := Pod{Spec: deleted, Source: FromAPI}
	inv.addDeletion(&p, inv.deleted)
	assert.False(t, p.DeletedAt.Before(before))
}

//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

func TestEachContainerTakesThePathThatIsSure(t *testing.T) {
	// runc under another name stands for a sandboxed runtime.
	n := start(t, rig.Options{SignalPath: "auto", Config: "settle: 0s", OtherRuntime: true})
	_, err := n.API.NodeV1().RuntimeClasses().Create(t.Context(), &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Handler: "other"}, metav1.CreateOptions{})
	require.NoError(t, err)

	quits := actors.Sidecar("proxy", "0s")
	quits.Image = actors.QuitImage
	plain, stubborn := actors.Pod("plain", 30, quits, actors.Main("app", "200ms")), actors.Pod("stubborn", 3, actors.Main("app", "never"))
	shared, other := simplePod("shared"), simplePod("other")
	shared.Spec.ShareProcessNamespace, other.Spec.RuntimeClassName = new(true), new("other")
	whyCRI := map[*corev1.Pod]string{plain: "", stubborn: "", shared: "shares its PID namespace", other: "runs under other-runc"}
	for pod := range whyCRI {
		n.Deploy("Pod", pod)
	}
	n.awaitKnown(plain, stubborn, shared, other)

	t0 := n.powerOff()
	n.verify(t, t0, plain, stubborn, shared, other)
	assert.Equal(t, []string{"app signal:15", "proxy signal:3"}, n.Log("plain").Only(actors.Term, actors.Quit))
	doc := n.lastReport()
	for pod, why := range whyCRI {
		for _, c := range entryOf(t, doc, pod).Containers {
			assert.Equal(t, why == "", c.SignalPath == api.Direct, "%s: %s", pod.Name, c.WhyCRI)
			assert.Contains(t, c.WhyCRI, why)
			assert.Equal(t, pod == stubborn, c.Killed)
			assert.Equal(t, map[bool]int32{true: 137}[c.Killed], *c.ExitCode, pod.Name)
		}
	}
}

package nodespec_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/nodespec"
)

func TestAnAgentsWordLapsesUnlessItsNodeIsDown(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	const fresh, lapsed = `{"until": "2030-01-01T00:10:00Z"}`, `{"until": "2029-12-31T23:50:00Z"}`
	for _, tt := range []struct {
		sign  string
		ready corev1.ConditionStatus
		want  string
	}{
		{fresh, corev1.ConditionTrue, ""},
		{lapsed, corev1.ConditionTrue, "the winddown agent of this node no longer reports"},
		{lapsed, corev1.ConditionUnknown, ""},
		{"", corev1.ConditionTrue, "no winddown agent enforces on this node"},
		{"{", corev1.ConditionUnknown, "no winddown agent enforces on this node"},
		{`{"until": "2030-01-01T00:10:00Z", "whyNot": "no lock"}`, corev1.ConditionTrue, "no lock"},
	} {
		var node corev1.Node
		node.Annotations, node.Status.Conditions = map[string]string{api.AgentAnnotation: tt.sign}, []corev1.NodeCondition{{Type: corev1.NodeReady, Status: tt.ready}}
		assert.Equal(t, tt.want, nodespec.WhyUnprotected(&node, now), tt)
	}
}

func TestACordonThatSomeoneElseHasSetSinceIsNotOurs(t *testing.T) {
	setBy := func(manager string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Annotations:   map[string]string{api.CordonAnnotation: "now"},
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec": {"f:unschedulable": {}}}`)}},
		}}
	}
	assert.True(t, nodespec.CordonIsOurs(setBy(api.Manager)))
	assert.False(t, nodespec.CordonIsOurs(setBy("kubectl")))
	assert.False(t, nodespec.CordonIsOurs(&corev1.Node{}))
}

func TestAVolumeIsTiedByAnAffinityThatOneNodeMeets(t *testing.T) {
	by := func(key string) corev1.PersistentVolumeSpec {
		term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{"a"}}}}
		return corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}}}
	}
	metBy := func(nodes int) func(string, string) int { return func(string, string) int { return nodes } }
	assert.False(t, nodespec.TiesToNode(corev1.PersistentVolumeSpec{}, nil))
	assert.True(t, nodespec.TiesToNode(corev1.PersistentVolumeSpec{PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{}}}, nil))
	assert.False(t, nodespec.TiesToNode(by(corev1.LabelTopologyZone), metBy(1)))
	assert.True(t, nodespec.TiesToNode(by("rack"), nil), "an agent sees no other node")
	assert.True(t, nodespec.TiesToNode(by("rack"), metBy(1)))
	assert.False(t, nodespec.TiesToNode(by("rack"), metBy(2)))
}

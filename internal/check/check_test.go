package check_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/fakecluster"
)

func TestAQueryPicksByNameAndSelectorTogether(t *testing.T) {
	nodes := []*corev1.Node{fakecluster.NewNode("n1", "a"), fakecluster.NewNode("n2", "a"), fakecluster.NewNode("n3", "b")}
	inZoneA := labels.SelectorFromSet(labels.Set{corev1.LabelTopologyZone: "a"})
	picked, err := check.Query{Names: []string{"n2", "n3"}, Selector: inZoneA}.Pick(nodes)
	require.NoError(t, err)
	assert.Equal(t, nodes[1:2], picked)

	_, err = check.Query{Names: []string{"n3"}, Selector: inZoneA}.Pick(nodes)
	assert.ErrorIs(t, err, check.ErrNoMatch)
	_, err = check.Query{Names: []string{"n1", "n9"}}.Pick(nodes)
	assert.ErrorContains(t, err, `no node "n9"`)
}

func TestEachNodeIsJudgedByWhatItsOwnAgentHasPublished(t *testing.T) {
	c := fakecluster.New(4)
	c.Deploy(&fakecluster.Workload{Name: "replaced"}, "n1")
	c.Deploy(&fakecluster.Workload{Name: "stopped"}, "n2")
	c.Deploy(&fakecluster.Workload{Name: "unprotected"}, "n3")
	c.Machine("n2").Node.Annotations[api.SettingsAnnotation] = `{"replace": "after"}`
	delete(c.Machine("n3").Node.Annotations, api.AgentAnnotation)
	c.Machine("n4").Node.Annotations[api.DurationsAnnotation] = "["

	errorsOf := func(q check.Query) map[string][]string {
		doc, err := check.Run(c.Snapshot(), q)
		require.NoError(t, err)
		found := map[string][]string{}
		for _, node := range doc.Nodes {
			for _, finding := range node.Errors() {
				found[node.Name] = append(found[node.Name], finding.ID)
			}
		}
		return found
	}
	assert.Equal(t, map[string][]string{"n2": {"service-outage"}, "n3": {"service-outage"}, "n4": {"unreadable-node"}}, errorsOf(check.Query{}))
	assert.Equal(t, map[string][]string{"n2": {"service-outage"}, "n4": {"unreadable-node"}}, errorsOf(check.Query{AsInstalled: true}))
	assert.Equal(t, map[string][]string{"n4": {"unreadable-node"}}, errorsOf(check.Query{Accept: []string{"service-outage"}}))
}

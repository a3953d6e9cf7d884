package plan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/ordering"
)

func TestKubeletReleases(t *testing.T) {
	const s = time.Second
	type rules struct {
		minor       ordering.KubeletVersion
		order       ordering.Order
		sleeps      bool
		forcedGrace time.Duration
	}
	for text, want := range map[string]rules{
		"1.28":                {28, ordering.Unordered, false, 30 * s},
		"1.28.15":             {28, ordering.Unordered, false, 30 * s},
		"1.29":                {29, ordering.Kubelet129, false, 30 * s},
		"1.29.7":              {29, ordering.Kubelet129, false, 30 * s},
		"1.29.8":              {29, ordering.Kubelet, false, 30 * s},
		"v1.29.15-eks-473151": {29, ordering.Kubelet, false, 30 * s},
		"1.30.0":              {30, ordering.Kubelet129, true, 30 * s},
		"v1.30.3+k3s1":        {30, ordering.Kubelet129, true, 30 * s},
		"v1.30.4-gke.1348000": {30, ordering.Kubelet, true, 30 * s},
		"1.30":                {30, ordering.Kubelet, true, 30 * s},
		"1.30.x":              {30, ordering.Kubelet, true, 30 * s},
		"1.31.0":              {31, ordering.Kubelet, true, s},
		"1.34+":               {34, ordering.Kubelet, true, s},
	} {
		v, err := ParseKubeletVersion(text)
		require.NoError(t, err)
		assert.Equal(t, want, rules{v.Minor(), v.Order(), v.Sleeps(), v.Grace(30*s, 0)}, text)
	}
	assert.True(t, ordering.KubeletVersion(0).Sleeps(), "a current kubelet")

	for _, text := range []string{"", "30", "1.27", "1.27.16", "1.0.30", "2.30.1", "1.3000", "1.30a"} {
		_, err := ParseKubeletVersion(text)
		assert.ErrorContains(t, err, "want 1.28 or later", text)
	}
}

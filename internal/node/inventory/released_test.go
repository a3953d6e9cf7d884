package inventory

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap/zaptest"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/podspec"
)

func TestTheSpecsOfAnEarlierReleaseAreRead(t *testing.T) {
	const dir = "../../../test/testdata/state-260dac6/during/state"
	c := loadCache(dir, zaptest.NewLogger(t))
	for uid, key := range map[string]string{
		"361eef90-9abc-42eb-a932-7779a59d06c9": "default/db",
		"40bea7b0-a501-4d55-beef-820f7445ac0a": "default/slow",
		"7d58173a-ce10-49ff-9fd5-d9cd24fa5fb7": "default/leader-0",
		"b5d6c328-6b17-4aef-b5d9-005b8a93210b": "default/web-8567d4cf5-vkgkc",
		"d0e605de-cf3a-4853-bd74-2bd4e9ca26fb": "default/leaving",
	} {
		pod, found := c.get(uid)
		require.True(t, found, key)
		assert.Equal(t, key, podspec.Key(pod.Spec))
		assert.Equal(t, types.UID(uid), pod.Object)
	}

	// A value that was dropped or misread would be missing or different here.
	read, err := json.Marshal(c.pods)
	require.NoError(t, err)
	written, err := os.ReadFile(dir + "/pods.json")
	require.NoError(t, err)
	assert.JSONEq(t, string(written), `{"version": 1, "data": `+string(read)+`}`)
}

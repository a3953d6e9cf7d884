package systemd

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type logindTree struct {
	*testing.T
	root string
}

func (t logindTree) set(file, value string) {
	path := filepath.Join(t.root, file)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "[Login]\nInhibitDelayMaxSec=%s\n", value), 0o644))
}

func (t logindTree) raise(limit, live time.Duration) time.Duration {
	configured, err := writeInhibitDelay(t.root, t.root+runtimeDropIns, limit*time.Second, live*time.Second)
	require.NoError(t, err)
	return configured / time.Second
}

func TestTheLimitIsRaisedAndNeverLowered(t *testing.T) {
	const dropIns = "/etc/systemd/logind.conf.d/"
	for name, c := range map[string]struct {
		files      map[string]string
		live, want time.Duration
	}{
		"logind's default":    {nil, 5, 130},
		"a smaller drop-in":   {map[string]string{dropIns + "zzz.conf": "30"}, 30, 130},
		"a larger drop-in":    {map[string]string{dropIns + "99-kubelet.conf": "150"}, 150, 150},
		"a larger main file":  {map[string]string{"/etc/systemd/logind.conf": "10min"}, 5, 600},
		"no limit":            {map[string]string{dropIns + "a.conf": "infinity"}, 5, longestLimit / time.Second},
		"a larger live limit": {nil, 200, 200},
	} {
		t.Run(name, func(t *testing.T) {
			tree := logindTree{t, t.TempDir()}
			for file, value := range c.files {
				tree.set(file, value)
			}
			assert.Equal(t, c.want, tree.raise(130, c.live))
			assert.Equal(t, c.want, tree.raise(130, c.want), "a second call changes nothing")
		})
	}
}

func TestAKubeletThatStartsLaterCanRaiseTheLimitFurther(t *testing.T) {
	tree := logindTree{t, t.TempDir()}
	tree.raise(130, 5)
	tree.set("/etc/systemd/logind.conf.d/99-kubelet.conf", "150")
	_, limit, err := lastInhibitDelay(tree.root)
	require.NoError(t, err)
	assert.Equal(t, 150*time.Second, limit)

	assert.EqualValues(t, 310, tree.raise(310, 150), "the budget has grown")
	tree.set("/etc/systemd/logind.conf.d/99-kubelet.conf", "400")
	assert.EqualValues(t, 400, tree.raise(310, 310))
	left, err := os.ReadDir(tree.root + runtimeDropIns)
	require.NoError(t, err)
	assert.Empty(t, left)
}

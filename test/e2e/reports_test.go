//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
)

// onWorkstation runs winddown as an administrator would on a machine without its state.
func (n node) onWorkstation(args ...string) string {
	n.t.Helper()
	const script = `mount -t tmpfs none /var/lib && KUBECONFIG=/etc/kubernetes/admin.conf exec winddown "$@"`
	return n.Run(append([]string{"unshare", "--mount", "sh", "-c", script, "sh"}, args...)...)
}

// awaitPublished returns when the Node has the last report that is on the node's disk.
func (n node) awaitPublished() {
	n.t.Helper()
	n.Until("the Node has the last report", func() bool { return n.Object().Annotations[api.ReportAnnotation] == api.ExcerptOf(n.lastReport()) })
}

func (c cluster) verifyReportsWhileOff(t *testing.T, worker node) {
	require.True(t, worker.IsOff())
	assert.Equal(t, worker.lastReport(), decode[api.Document](t, c.onWorkstation("report", "--node", worker.Name, "-o", "json")))
	table := c.onWorkstation("report")
	assert.Regexp(t, `\n`+worker.Name+` .* logind +complete .*\n`+c.Name+` .* no report `, table)
	t.Logf("%d pods take %d bytes of the Node\n%s", len(worker.lastReport().Pods), len(worker.Object().Annotations[api.ReportAnnotation]), table)
}

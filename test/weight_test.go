package test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each of these brings in every API group, OpenAPI or a tracing library. internal/kube
// makes its calls without them.
func TestTheBinaryLeavesOutTheHeavyLibraries(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"cmd/winddown").Output()
	require.NoError(t, err)
	require.Contains(t, string(output), "k8s.io/client-go/rest\n")
	for pkg := range strings.FieldsSeq(string(output)) {
		assert.NotRegexp(t, `^k8s\.io/(client-go/(kubernetes|informers|applyconfigurations|discovery|gentype)|component-base)`, pkg)
	}
}

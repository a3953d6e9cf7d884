package render

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
)

func TestALineThatIsToBePastedIsNeverWrapped(t *testing.T) {
	line := "command: [" + strings.Repeat("word, ", 20) + "\x1b]"
	var out strings.Builder
	require.NoError(t, Diagnosis(&out, api.Diagnosis{Findings: []api.Finding{{ID: "a", Remedy: "Add:\n" + line}}}))
	assert.Contains(t, out.String(), "\n      "+Plain(line)+"\n")
}

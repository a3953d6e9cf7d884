// Package manual keeps the generated parts of docs/ equal to what the code says.
package manual

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/test/monitoring"
)

// Update is the flag that "make docs" passes.
var Update = flag.Bool("update", false, "rewrite the generated docs, and the expected output of scripts")

// Section compares text with the part of docs/reference.md that is marked with name. It is
// for the tests of a package that lies two directories deep.
func Section(t *testing.T, name, text string) {
	t.Helper()
	path := filepath.Join("..", "..", "docs", "reference.md")
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	begin, end := fmt.Sprintf("<!-- \"make docs\" writes the %s. -->\n", name), "<!-- end -->"
	before, rest, _ := strings.Cut(string(page), begin)
	current, after, found := strings.Cut(rest, end)
	require.True(t, found, "%s has no marks for the %s", path, name)
	if text = "\n" + text + "\n"; *Update {
		require.NoError(t, os.WriteFile(path, []byte(before+begin+text+end+after), 0o600))
	} else {
		assert.Equal(t, text, current, "run: make docs")
	}
}

// Row is a line of a table.
func Row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(strings.Join(strings.Fields(cell), " "), "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

// Header begins a table.
func Header(cells ...string) string {
	return Row(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

// Metrics is a table of winddown's own among those that c describes.
func Metrics(c prometheus.Collector) string {
	var rows []string
	for _, m := range monitoring.Described(c) {
		if name, own := strings.CutPrefix(m.Name, "winddown_"); own {
			rows = append(rows, Row("`"+name+strings.TrimPrefix("{"+m.Labels+"}", "{}")+"`", m.Help))
		}
	}
	slices.Sort(rows)
	return Header("Metric", "Meaning") + strings.Join(rows, "")
}

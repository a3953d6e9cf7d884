package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/standin"
)

// The clusters are written after public reports and each operator's source. Their outcomes are model-labelled.
func TestClusterCases(t *testing.T) {
	for args, want := range map[string]string{
		"longhorn --as-installed":           "safe [waits-for-operator] [stays]",
		"rook --as-installed":               "safe [waits-for-operator] [stays]",
		"postgres-primary --as-installed":   "safe [waits-for-operator] [moves]",
		"kafka --as-installed":              "safe [waits-for-operator] [moves]",
		"virtual-machine --as-installed":    "safe [waits-for-operator] [moves]",
		"postgres-alone --as-installed":     "unsafe [service-outage waits-for-operator] [moves]",
		"k3s-only-server --as-installed":    "unsafe [service-outage] []",
		"repelled-from-zone --as-installed": "unsafe [service-outage] [stays]",
		"one-replica --as-installed":        "safe [] [moves]",
		"one-replica":                       "unsafe [service-outage not-enforcing] [stays]",
		"volume-by-location --as-installed": "safe [] [moves]",
		"bad-annotation --as-installed":     "safe [] []",

		"postgres-primary": "unsafe [service-outage disruption-budget-exhausted not-enforcing] [stays]",
		"k3s-only-server --as-installed --accept service-outage": "safe [] []",
	} {
		t.Run(args, func(t *testing.T) {
			name, flags, _ := strings.Cut(args, " ")
			server := standin.Load(t, filepath.Join("testdata", "clusters", name+".json")).Serve(t)
			check := func(more string) string {
				out, _ := execute(t, checkCommand(), strings.Fields(flags+" --kubeconfig "+server.Kubeconfig+" "+more)...)
				return out
			}
			for _, nodes := range []string{"--node n1", "--all-nodes"} {
				var doc api.RebootCheck
				require.NoError(t, json.Unmarshal([]byte(check(nodes+" -o json")), &doc))
				verdict := doc.Nodes[slices.IndexFunc(doc.Nodes, func(n api.NodeCheck) bool { return n.Name == "n1" })]
				assert.Equal(t, want, outline(verdict), "%+v", verdict)
				assert.Equal(t, flags != "", strings.Contains(check(nodes), "as if winddown were installed"))
			}
		})
	}
}

// outline has the verdict, the kinds of findings and the kinds of fates.
func outline(n api.NodeCheck) string {
	var ids, fates []string
	for _, f := range n.Findings {
		ids = append(ids, f.ID)
	}
	for _, p := range n.Pods {
		fates = append(fates, string(p.Fate))
	}
	return fmt.Sprint(map[bool]string{true: "safe ", false: "unsafe "}[n.Safe], slices.Compact(ids), slices.Compact(fates))
}

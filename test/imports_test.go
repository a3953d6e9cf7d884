// Package test holds the rules that span the whole module. The suites and what
// they are built from are in the folders below.
package test

import (
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/winddown-dev/winddown/"

// layers rank the top folders. A package imports only from a lower layer, or
// from its own folder.
var layers = map[string]int{"ordering": 1, "examples": 1, "runtime": 2, "probes": 2, "systemd": 2, "internal": 3, "cmd": 4, "test": 5}

func TestImportsPointOneWay(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	require.NoError(t, err)
	require.Contains(t, string(output), module+"ordering ")
	for line := range strings.Lines(string(output)) {
		paths := strings.Fields(line)
		pkg := strings.TrimPrefix(paths[0], module)
		folder, _, _ := strings.Cut(pkg, "/")
		require.Contains(t, layers, folder)
		for _, imported := range paths[1:] {
			own, isOwn := strings.CutPrefix(imported, module)
			other, _, _ := strings.Cut(own, "/")
			switch {
			case pkg == "ordering":
				assert.Contains(t, []string{"cmp", "context", "errors", "fmt", "math", "slices", "sync", "time"}, imported, "ordering does no I/O")
			case isOwn:
				assert.NotEqual(t, "internal/report", pkg, "it is a leaf")
				assert.True(t, other == folder || layers[other] < layers[folder], "%s imports %s", pkg, own)
			case strings.HasPrefix(imported, "k8s.io/client-go"):
				assert.True(t, slices.Contains([]string{"internal/kube", "test/rig"}, pkg), "%s talks to the API server", pkg)
			default:
				assert.NotContains(t, imported, "k8s.io/kubernetes")
			}
		}
	}
}

func TestEachPackageSaysWhatItTouches(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.Dir}} {{join .Imports " "}}`, module+"...").Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(output)) {
		dir, imports, _ := strings.Cut(strings.TrimSpace(line), " ")
		if here, _ := os.Getwd(); strings.HasPrefix(dir, here) {
			continue
		}
		var doc string
		files, _ := filepath.Glob(dir + "/*.go")
		for _, name := range files {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.PackageClauseOnly|parser.ParseComments)
			require.NoError(t, err)
			doc += file.Doc.Text()
		}
		assert.Contains(t, doc, "It touches", dir)
		for imported := range strings.FieldsSeq(imports) {
			if strings.Contains(doc, "It touches nothing") {
				assert.NotRegexp(t, `^(os|os/.*|net|net/http|syscall)$`, imported, dir)
			}
		}
	}
}

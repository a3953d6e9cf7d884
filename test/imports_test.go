// Package test holds the rules that span the whole module. The suites and what
// they are built from are in the folders below.
package test

import (
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/winddown-dev/winddown/"

// layers rank the packages. One imports only from a lower layer, or from its own folder.
// A package that is not listed has the layer of the folder above it.
var layers = [][]string{
	{"ordering", "examples", "internal/api"},
	{"runtime", "probes", "systemd"},
	{"internal/clock", "internal/problem", "internal/web", "internal/labelindex", "internal/yamldoc", "internal/node/trust", "internal/render"},
	{"internal/podspec", "internal/nodespec", "internal/state"},
	{"internal/policy", "internal/node"},
	{"internal/config", "internal/kube", "internal/manifest"},
	{"internal/node/inventory", "internal/reader", "internal/fakecri"},
	{"internal/shutdown", "internal/lint"},
	{"internal/check", "internal/doctor"},
	{"internal/roll"},
	{"internal/agent", "internal/controller", "internal/desk"},
	{"internal/fakecluster"},
	{"internal/demo"},
	{"cmd"},
	{"test"},
}

func layerOf(t *testing.T, pkg string) (folder string, layer int) {
	for folder = pkg; folder != "."; folder = path.Dir(folder) {
		if layer = slices.IndexFunc(layers, func(l []string) bool { return slices.Contains(l, folder) }); layer >= 0 {
			return folder, layer
		}
	}
	require.Fail(t, "the package has no layer", pkg)
	return "", 0
}

func goList(t *testing.T, args ...string) string {
	output, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	require.NoError(t, err)
	require.Contains(t, string(output), module+"ordering")
	return string(output)
}

func TestImportsPointOneWay(t *testing.T) {
	for line := range strings.Lines(goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...")) {
		paths := strings.Fields(line)
		pkg := strings.TrimPrefix(paths[0], module)
		folder, layer := layerOf(t, pkg)
		for _, imported := range paths[1:] {
			switch own, isOwn := strings.CutPrefix(imported, module); {
			case pkg == "ordering":
				assert.Contains(t, []string{"cmp", "context", "errors", "fmt", "math", "slices", "sync", "time"}, imported, "ordering does no I/O")
			case isOwn:
				assert.NotEqual(t, "internal/api", pkg, "it is a leaf")
				otherFolder, otherLayer := layerOf(t, own)
				assert.True(t, otherFolder == folder || otherLayer < layer, "%s imports %s", pkg, own)
			case strings.HasPrefix(imported, "k8s.io/client-go"), strings.HasPrefix(imported, "sigs.k8s.io/controller-runtime"):
				assert.NotRegexp(t, `^internal/(api|podspec|nodespec|policy|manifest|lint|render|roll)`, pkg, "it imports %s", imported)
			default:
				assert.NotContains(t, imported, "k8s.io/kubernetes")
			}
		}
	}
}

func TestPlansNeedNoClient(t *testing.T) {
	assert.NotContains(t, goList(t, "-deps", module+"internal/lint/...", module+"internal/render/..."), "k8s.io/client-go")
}

func TestAShutdownNeitherLintsNorRenders(t *testing.T) {
	assert.NotRegexp(t, module+"internal/(lint|render)", goList(t, "-deps", module+"internal/shutdown/..."))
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

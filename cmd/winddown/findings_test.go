package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/doctor"
	"github.com/winddown-dev/winddown/internal/plan/findings"
	"github.com/winddown-dev/winddown/internal/report"
)

// fixture is a rule's archive: plan's arguments, a pod for which it fires at the
// line marked "here", that pod or its kubelet mended, and near misses.
type fixture struct {
	id    string
	args  []string
	files map[string]string
}

func loadFixture(t *testing.T, id string) fixture {
	archive, err := txtar.ParseFile("testdata/findings/" + id + ".txtar")
	require.NoError(t, err)
	f := fixture{id, strings.Fields(string(archive.Comment)), map[string]string{}}
	for _, file := range archive.Files {
		f.files[file.Name] = string(file.Data)
	}
	return f
}

func (f fixture) findings(t *testing.T, pods, kubelet string) []report.Finding {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/pods.yaml", []byte(f.files[pods]), 0o600))
	require.NoError(t, os.WriteFile(dir+"/kubelet.yaml", []byte(f.files[kubelet]), 0o600))
	args := []string{"-f", dir + "/pods.yaml"}
	for _, arg := range f.args {
		args = append(args, strings.Replace(arg, "kubelet.yaml", dir+"/kubelet.yaml", 1))
	}
	return slices.DeleteFunc(planOf(t, args...).Findings, func(found report.Finding) bool { return found.ID != f.id })
}

func TestEachFindingFiresAndItsRemedyMendsIt(t *testing.T) {
	for _, rule := range findings.Rules() {
		t.Run(rule.ID, func(t *testing.T) {
			f := loadFixture(t, rule.ID)
			found := f.findings(t, "fires.yaml", "kubelet.yaml")
			require.Len(t, found, 1)
			assert.Equal(t, rule.Severity, found[0].Severity)
			assert.Contains(t, strings.Split(f.files["fires.yaml"], "\n")[found[0].Line-1], "# here")

			pods, kubelet := "mended.yaml", "kubelet.yaml"
			if f.files[pods] == "" {
				pods, kubelet = "fires.yaml", "mended-kubelet.yaml"
			}
			paste := strings.Split(found[0].Remedy, "\n")[1:]
			require.NotEmpty(t, paste)
			for _, line := range paste {
				assert.Contains(t, f.files[pods]+f.files[kubelet], line+"\n", "the remedy is pasted as it is")
			}
			assert.Empty(t, f.findings(t, pods, kubelet))
			assert.Empty(t, f.findings(t, "quiet.yaml", "kubelet.yaml"))
		})
	}
}

const findingsPreface = `# Findings

<!-- Written by "go test ./cmd/winddown -update", from the rules and their fixtures. -->

` + "`plan` and `doctor` exit 1 for a finding as severe as `--fail-on error|warning|never`. The annotation `winddown.dev/ignore: id,id`, on a pod or its workload, silences findings." + `

No finding rests on an assumed duration, but for the one that says a pod may not fit the budget. A grace period in a remedy has 3 s to spare, and 15 s more if some duration is not known. doctor lowers a node's errors to warnings if it will shut down gracefully all the same.
`

func TestTheFindingsPageIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString(findingsPreface)
	describe := func(rule report.Rule) {
		fmt.Fprintf(&page, "\n### %s\n\n*%s.* %s %s\n", rule.ID, rule.Severity, rule.Summary, rule.Detail)
	}
	page.WriteString("\n## Pods\n")
	for _, rule := range findings.Rules() {
		describe(rule)
		f := loadFixture(t, rule.ID)
		found := f.findings(t, "fires.yaml", "kubelet.yaml")[0]
		prose, paste, _ := strings.Cut(found.Remedy, "\n")
		fmt.Fprintf(&page, "\n> %s %s\n>\n> ```\n> %s\n> ```\n", found.Message, prose, strings.ReplaceAll(paste, "\n", "\n> "))
	}
	page.WriteString("\n## Nodes\n")
	for _, rule := range doctor.Rules() {
		describe(rule)
	}

	const path = "../../docs/findings.md"
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page.String()), 0o600))
	}
	current, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, page.String(), string(current))
}

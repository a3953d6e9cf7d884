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

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/doctor"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/policy"
	"github.com/winddown-dev/winddown/test/manual"
)

// fixture is a rule's archive: plan's arguments, a pod for which it fires at the
// line marked "here", that pod or its kubelet mended, other pods for which it fires,
// and near misses.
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

func (f fixture) plan(t *testing.T, pods, kubelet string) api.Document {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/pods.yaml", []byte(f.files[pods]), 0o600))
	require.NoError(t, os.WriteFile(dir+"/kubelet.yaml", []byte(f.files[kubelet]), 0o600))
	args := []string{"-f", dir + "/pods.yaml"}
	for _, arg := range f.args {
		args = append(args, strings.Replace(arg, "kubelet.yaml", dir+"/kubelet.yaml", 1))
	}
	return planOf(t, args...)
}

func (f fixture) findings(t *testing.T, pods, kubelet string) []api.Finding {
	return slices.DeleteFunc(f.plan(t, pods, kubelet).Findings, func(found api.Finding) bool { return found.ID != f.id })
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

func TestAFindingFiresOnceForEachPodOfItsKind(t *testing.T) {
	for _, rule := range findings.Rules() {
		f := loadFixture(t, rule.ID)
		if f.files["also.yaml"] == "" {
			continue
		}
		var pods, found []string
		doc := f.plan(t, "also.yaml", "kubelet.yaml")
		for _, pod := range doc.Pods {
			pods = append(pods, rule.ID+" "+pod.Name)
		}
		for _, finding := range doc.Findings {
			found = append(found, finding.ID+" "+finding.Pod)
		}
		assert.ElementsMatch(t, pods, found)
	}
}

func TestOneCauseGivesOneFinding(t *testing.T) {
	var found []string
	for _, f := range planOf(t, "-f", "testdata/one-cause.yaml").Findings {
		found = append(found, strings.TrimSpace(f.Pod+" "+f.ID+" "+f.Container))
	}
	assert.Equal(t, []string{
		"long-hook prestop-exhausts-grace app",
		"no-grace prestop-exhausts-grace app",
		"slow-app killed-at-deadline app",
		"just-in-time sidecar-starved proxy",
		"two-causes prestop-exhausts-grace app",
		"two-causes killed-at-deadline worker",
	}, found)
}

func TestTheRemedyOfATrafficRaceSuitsTheKubelet(t *testing.T) {
	f := loadFixture(t, "traffic-race")
	f.args = []string{"--kubelet-version=1.29"}
	found := f.findings(t, "mended.yaml", "kubelet.yaml")
	require.Len(t, found, 1)
	assert.Contains(t, found[0].Message, "ignores its sleep hook")

	_, hook, _ := strings.Cut(found[0].Remedy, "\n")
	f.files["exec.yaml"] = f.files["fires.yaml"] + "          " + strings.ReplaceAll(hook, "\n", "\n          ")
	assert.Empty(t, f.findings(t, "exec.yaml", "kubelet.yaml"))

	f.files["distroless.yaml"] = `
- {kind: Service, metadata: {name: web}, spec: {selector: {app: web}}}
- {kind: Deployment, metadata: {name: web}, spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "shop:distroless"}]}}}}`
	found = f.findings(t, "distroless.yaml", "kubelet.yaml")
	require.Len(t, found, 1)
	assert.Contains(t, found[0].Remedy, "first change to an image that has one")
}

func TestTheRemedyOfAMissingProgramSuitsTheKubelet(t *testing.T) {
	f := loadFixture(t, "prestop-binary-missing")
	f.args = []string{"--kubelet-version=1.29"}
	found := f.findings(t, "fires.yaml", "kubelet.yaml")
	require.Len(t, found, 1)
	assert.NotContains(t, found[0].Remedy, "sleep")
}

const findingsPreface = `# Findings

<!-- Written by "make docs", from the rules and their fixtures. -->

A finding is something that will go wrong when a pod or a node stops. This page lists each one with its severity. A finding about pods has an example of its message and its remedy.

` + "`plan` and `doctor` exit with 1 if a finding is at least as severe as `--fail-on error|warning|never`. A finding is only a note, which fails no run, where a manifest cannot tell whether it is true or whether it matters. To silence findings, put the annotation `winddown.dev/ignore: id,id` on the pod, on its workload, or on the disruption budget that the finding names." + `

One cause gives one finding. If a long hook uses up the grace period, for example, the container that is then killed and the sidecars that wait for it get no finding of their own.

No finding rests on a duration that winddown has only assumed, except for the warning that a pod may not fit winddown's budget. A grace period in a remedy has 3 s to spare, and 15 s more if some duration is not known. If a node will shut down gracefully in spite of an error, doctor reports that error as a warning.
`

func TestTheManualHasEachFinding(t *testing.T) {
	var page strings.Builder
	page.WriteString(findingsPreface)
	describe := func(rule api.Rule) {
		fmt.Fprintf(&page, "\n### %s\n\n**%s** Severity: %s.\n\n%s\n", rule.ID, rule.Summary, rule.Severity, rule.Detail)
	}
	page.WriteString("\n## Pods\n")
	for _, rule := range findings.Rules() {
		describe(rule)
		f := loadFixture(t, rule.ID)
		found := f.findings(t, "fires.yaml", "kubelet.yaml")[0]
		prose, paste, _ := strings.Cut(found.Remedy, "\n")
		fmt.Fprintf(&page, "\n> %s %s\n>\n> ```\n> %s\n> ```\n", found.Message, prose, strings.ReplaceAll(paste, "\n", "\n> "))
	}
	page.WriteString("\n## Reboots\n\nBeside these, `stop --all --dry-run` reports `" + agent.Refused + "` if the real stop would be refused.\n")
	for _, rule := range policy.Rules() {
		describe(rule)
	}
	page.WriteString("\n## Nodes\n")
	for _, rule := range doctor.Rules() {
		describe(rule)
	}

	const path = "../../docs/findings.md"
	if *manual.Update {
		require.NoError(t, os.WriteFile(path, []byte(page.String()), 0o600))
	}
	current, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, page.String(), string(current))
}

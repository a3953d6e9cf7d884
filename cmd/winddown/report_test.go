package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/shutdown"
)

const releasedState = "../../test/testdata/state-260dac6/after/state"

// execute returns stdout and stderr as one text. No config of this machine is read.
func execute(t *testing.T, cmd *cobra.Command, args ...string) (string, error) {
	var out bytes.Buffer
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	if cmd.Flags().Lookup("config") != nil {
		args = append([]string{"--config", tempFile(t, "{}")}, args...)
	}
	cmd.SetArgs(args)
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func reportOf(t *testing.T, args ...string) string {
	out, err := execute(t, reportCommand(), args...)
	require.NoError(t, err)
	return out
}

func releasedReport(t *testing.T) api.Document {
	doc, err := shutdown.LastReport(releasedState).Load()
	require.NoError(t, err)
	return doc
}

func TestANodesOwnReportsAreListedAndPicked(t *testing.T) {
	assert.Regexp(t, `^NUMBER +STARTED.*\n1 +\S+ \S+ +command +complete +11.4s .*\n$`, reportOf(t, "--state-dir", releasedState, "--list"))

	dir, doc := t.TempDir(), releasedReport(t)
	doc.Shutdown.Outcome = api.Cancelled
	require.NoError(t, shutdown.LastReport(dir).Save(doc))
	require.NoError(t, os.Rename(filepath.Join(dir, "report.json"), filepath.Join(dir, "report.3.json")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "report.2.json"), []byte("{"), 0o600))
	require.NoError(t, shutdown.LastReport(dir).Save(releasedReport(t)))
	assert.Regexp(t, `\n1 .* complete .*\n2 .* unreadable .*\n3 .* cancelled .*\nreport 2:`, reportOf(t, "--state-dir", dir, "--list"))
	assert.Contains(t, reportOf(t, "--state-dir", dir), "Shutdown complete")
	assert.Contains(t, reportOf(t, "--state-dir", dir, "3"), "Shutdown cancelled")

	for args, want := range map[string]string{
		"2": "report.2.json: unexpected end", "4": "from 1 to 3", "0": "from 1 to 3", "n1": "--node", "1 --list": "neither --list",
		"--list -o html": "draws one report", "--node=": "needs a node's name",
	} {
		_, err := execute(t, reportCommand(), append(strings.Fields(args), "--state-dir", dir)...)
		assert.ErrorContains(t, err, want, args)
	}
}

// clusterWithReports returns a kubeconfig, whose context "guest" may read nothing.
func clusterWithReports(t *testing.T) string {
	off, hostile, full := releasedReport(t), releasedReport(t), releasedReport(t)
	off.Shutdown.StartedAt = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	hostile.Shutdown.StartedAt, hostile.Shutdown.Cause, hostile.Pods[0].Name = off.Shutdown.StartedAt.Add(time.Hour), "\x1b[2J\t\n", "<script>\x1b[2J"
	full.Shutdown.StartedAt, full.Shutdown.Outcome, full.Shutdown.Omitted = off.Shutdown.StartedAt, api.Unfinished, api.Tally{Pods: 100, Killed: 2}
	nodes := map[string]string{}
	for name, text := range map[string]string{"off": api.ExcerptOf(off), "hostile": api.ExcerptOf(hostile), "full": api.ExcerptOf(full), "new": "", "garbled": "{"} {
		ready := map[bool]string{true: "Unknown", false: "True"}[name == "off"]
		nodes[name] = fmt.Sprintf(`{"metadata": {"name": %q, "annotations": {%q: %q}}, "status": {"conditions": [{"type": "Ready", "status": %q}]}}`, name, api.ReportAnnotation, text, ready)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch node := nodes[strings.TrimPrefix(r.URL.Path, "/api/v1/nodes/")]; {
		case strings.HasPrefix(r.URL.Path, "/guest"):
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Query().Get("labelSelector") == "pool=none":
			fmt.Fprint(w, "{}")
		case r.URL.Path == "/api/v1/nodes":
			fmt.Fprintf(w, `{"items": [%s]}`, strings.Join(slices.Collect(maps.Values(nodes)), ","))
		case node == "":
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprint(w, node)
		}
	}))
	t.Cleanup(server.Close)
	return tempFile(t, fmt.Sprintf(`{"current-context": "admin",
		"contexts": [{"name": "admin", "context": {"cluster": "admin"}}, {"name": "guest", "context": {"cluster": "guest"}}],
		"clusters": [{"name": "admin", "cluster": {"server": %q}}, {"name": "guest", "cluster": {"server": %q}}]}`, server.URL, server.URL+"/guest"))
}

func TestReportsAreReadFromTheCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", clusterWithReports(t))
	assert.Equal(t, `NODE     READY  STARTED (UTC)     CAUSE        OUTCOME     TOOK   PODS  KILLED  LEFT  HARM
hostile  yes    2026-01-02 04:04  \x1b[2J\t\n  complete    11.4s  6     0       0     -
full     yes    2026-01-02 03:04  command      unfinished  11.4s  106   2       0     -
off      no     2026-01-02 03:04  command      complete    11.4s  6     0       0     -
garbled  yes    -                 -            unreadable  -      -     -       -     -
new      yes    -                 -            no report   -      -     -       -     -
garbled: annotation winddown.dev/last-shutdown: unexpected end of JSON input
`, reportOf(t, "--all-nodes"))

	var list api.Shutdowns
	require.NoError(t, json.Unmarshal([]byte(reportOf(t, "--node=off", "--list", "-o", "json")), &list))
	require.Len(t, list.Items, 1)
	assert.Equal(t, releasedReport(t).Tally(), list.Items[0].Shutdown.Tally)

	var doc api.Document
	require.NoError(t, json.Unmarshal([]byte(reportOf(t, "--node=off", "-o", "json")), &doc))
	assert.Equal(t, releasedReport(t).Pods, doc.Pods)
	assert.Regexp(t, `(?s)had not ended.*no room for the 100 pod.*Shutdown unfinished: 1\d\d pods`, reportOf(t, "--node=full"))
	assert.NotContains(t, reportOf(t, "--node=hostile"), "\x1b")
	assert.NotContains(t, reportOf(t, "--node=hostile", "-o", "html"), "<script>")

	for args, want := range map[string]string{
		"--node=new":                 `node "new" has published no shutdown`,
		"--node=garbled":             `annotation winddown.dev/last-shutdown of node "garbled": unexpected end`,
		"--node=typo":                "get nodes typo",
		"-l pool=none":               "no node of the cluster matches",
		"--context=guest":            `grant the verb "list" on the resource "nodes"`,
		"--context=guest --node=off": `grant the verb "get" on the resource "nodes"`,
	} {
		_, err := execute(t, reportCommand(), strings.Fields(args)...)
		assert.ErrorContains(t, err, want, args)
	}
}

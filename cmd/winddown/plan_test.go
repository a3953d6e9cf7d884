package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/report"
)

func planJSON(t *testing.T, args ...string) []byte {
	var out bytes.Buffer
	cmd := planCommand()
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	cmd.SetArgs(append([]string{"-o", "json", "--fail-on", "never"}, args...))
	require.NoError(t, cmd.Execute())
	return out.Bytes()
}

func planOf(t *testing.T, args ...string) (doc report.Document) {
	require.NoError(t, json.Unmarshal(planJSON(t, args...), &doc))
	return doc
}

func tempFile(tb testing.TB, text string) string {
	path := filepath.Join(tb.TempDir(), "file.yaml")
	require.NoError(tb, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestTheSmallestBudgetsCutNothingShortAndNoSmallerOneDoes(t *testing.T) {
	pods := []string{"-f", tempFile(t, `
- kind: Pod
  metadata: {name: db, annotations: {exit-after.winddown.dev/db: 40s, exit-after.winddown.dev/backup: 5s}}
  spec:
    terminationGracePeriodSeconds: 600
    initContainers: [{name: backup, restartPolicy: Always}]
    containers: [{name: db, lifecycle: {preStop: {sleep: {seconds: 5}}}}]
- kind: Pod
  metadata: {name: dns, annotations: {exit-after.winddown.dev/dns: 7s}}
  spec: {priority: 2000000000, containers: [{name: dns}]}`)}
	byWinddown := func(budget int64) report.Document {
		return planOf(t, append(pods, "--trigger=winddown", fmt.Sprintf("--budget=%ds", budget))...)
	}
	ample := byWinddown(3600)
	sizing := ample.Sizing
	assert.Equal(t, ample.Pods[0].Containers, byWinddown(sizing.BudgetSeconds).Pods[0].Containers)
	assert.Equal(t, ample.Pods[1].Containers, byWinddown(sizing.BudgetSeconds).Pods[1].Containers)
	assert.Equal(t, ample.Waves, byWinddown(sizing.BudgetSeconds).Waves)
	assert.NotEqual(t, ample.Waves, byWinddown(sizing.BudgetSeconds-1).Waves)

	byKubelet := func(config string) report.Document {
		return planOf(t, append(pods, "--trigger=node-shutdown", "--kubelet-config", tempFile(t, config))...)
	}
	require.Equal(t, "shutdownGracePeriod: 57s\nshutdownGracePeriodCriticalPods: 7s", sizing.KubeletConfig)
	assert.Zero(t, byKubelet(sizing.KubeletConfig).Killed())
	assert.Equal(t, 2, byKubelet("shutdownGracePeriod: 55s\nshutdownGracePeriodCriticalPods: 6s").Killed())
}

func TestAClusterIsReadInPages(t *testing.T) {
	pod := `{"metadata": {"namespace": "shop", "name": %q, "labels": {"app": "web"}}, "spec": {"containers": [{"name": "app"}]}, "status": {"phase": %q}}`
	answers := map[string]string{
		"/api/v1/pods?fieldSelector=spec.nodeName%3Dn1&labelSelector=app&limit=500": `{"metadata": {"continue": "more"}, "items": [` +
			fmt.Sprintf(pod+","+pod, "first", "Running", "done", "Succeeded") + `]}`,
		"/api/v1/pods?continue=more&fieldSelector=spec.nodeName%3Dn1&labelSelector=app&limit=500": `{"items": [` + fmt.Sprintf(pod, "second", "Running") + `]}`,
		"/api/v1/services?limit=500":             `{"items": [{"metadata": {"namespace": "shop", "name": "web"}, "spec": {"selector": {"app": "web"}}}]}`,
		"/api/v1/nodes/n1":                       `{"status": {"nodeInfo": {"kubeletVersion": "v1.30.4+k3s1"}}}`,
		"/api/v1/nodes/n1/proxy/configz":         `{"kubeletconfig": {"shutdownGracePeriod": "12s"}}`,
		"/api/v1/namespaces/shop/pods?limit=500": `{"items": [` + fmt.Sprintf(pod, "third", "Running") + `]}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		answer := answers[strings.TrimSuffix(r.RequestURI, "?timeout=30s")]
		if answer == "" || r.Method != http.MethodGet {
			t.Log("refused", r.RequestURI)
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, answer)
	}))
	defer server.Close()
	kubeconfig := "--kubeconfig=" + tempFile(t, fmt.Sprintf(`{"current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c", "namespace": "shop"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`, server.URL))

	doc := planOf(t, kubeconfig, "--node=n1", "-l", "app", "--trigger=node-shutdown")
	require.Len(t, doc.Pods, 2)
	assert.Equal(t, "second", doc.Pods[1].Name)
	assert.EqualValues(t, 12, doc.Pods[1].GracePeriodSeconds, "the node's own config applies")
	assert.Equal(t, "traffic-race", doc.Findings[0].ID)
	assert.EqualValues(t, 30, planOf(t, kubeconfig, "--node=n1", "-l", "app", "--grace-period=0").Pods[0].GracePeriodSeconds, "and its version")

	assert.Equal(t, "third", planOf(t, kubeconfig).Pods[0].Name, "the context's namespace is read, even without the right to its Services")
}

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
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/lint/findings"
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

func planOf(t *testing.T, args ...string) (doc api.Document) {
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
	byWinddown := func(budget int64) api.Document {
		return planOf(t, append(pods, "--trigger=winddown", fmt.Sprintf("--budget=%ds", budget))...)
	}
	ample := byWinddown(3600)
	sizing := ample.Sizing
	assert.Equal(t, ample.Pods[0].Containers, byWinddown(sizing.BudgetSeconds).Pods[0].Containers)
	assert.Equal(t, ample.Pods[1].Containers, byWinddown(sizing.BudgetSeconds).Pods[1].Containers)
	assert.Equal(t, ample.Waves, byWinddown(sizing.BudgetSeconds).Waves)
	assert.NotEqual(t, ample.Waves, byWinddown(sizing.BudgetSeconds-1).Waves)

	byKubelet := func(config string) api.Document {
		return planOf(t, append(pods, "--trigger=node-shutdown", "--kubelet-config", tempFile(t, config))...)
	}
	require.Equal(t, "shutdownGracePeriod: 57s\nshutdownGracePeriodCriticalPods: 7s", sizing.KubeletConfig)
	assert.Zero(t, byKubelet(sizing.KubeletConfig).Killed())
	assert.Equal(t, 2, byKubelet("shutdownGracePeriod: 55s\nshutdownGracePeriodCriticalPods: 6s").Killed())
}

func TestAClusterIsReadInPages(t *testing.T) {
	pod := `{"metadata": {"namespace": "shop", "name": %q, "labels": {"app": "web"}, "ownerReferences": [{"kind": "ReplicaSet", "controller": true}]},
		"spec": {"containers": [{"name": "app"}]}, "status": {"phase": %q}}`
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

func TestEachNodeIsPlannedAlone(t *testing.T) {
	pod := func(name, node string, priority, exit int) string {
		return fmt.Sprintf("- {kind: Pod, metadata: {name: %s, annotations: {exit-after.winddown.dev/app: %ds}}, spec: {nodeName: %q, priority: %d, containers: [{name: app}]}}\n",
			name, exit, node, priority)
	}
	const unscheduled = "- {kind: Pod, metadata: {name: waits}, spec: {containers: [{name: app}]}, status: {phase: Pending}}\n"
	db, web, dns := pod("db", "n1", 0, 20), pod("web", "n2", 0, 1), pod("dns", "n2", 2e9, 5)
	kubelet := tempFile(t, "shutdownGracePeriod: 60s\nshutdownGracePeriodCriticalPods: 30s")
	for _, trigger := range []string{"winddown", "node-shutdown"} {
		planned := func(pods string) api.Document {
			return planOf(t, "--trigger", trigger, "--kubelet-config", kubelet, "-f", tempFile(t, pods))
		}
		n1, n2, both := planned(db), planned(web+dns), planned(web+db+dns+unscheduled)
		assert.Equal(t, []api.Pod{n2.Pods[0], n1.Pods[0], n2.Pods[1]}, both.Pods[:3])
		assert.Equal(t, "n1", both.Pods[1].Node)
		assert.Equal(t, n1.Seconds, both.Seconds)
		assert.Equal(t, []api.Wave{n1.Waves[0], n2.Waves[1]}, both.Waves)
		assert.Equal(t, max(n1.Sizing.BudgetSeconds, n2.Sizing.BudgetSeconds), both.Sizing.BudgetSeconds)

		together := planned(db + dns + pod("unbound", "", 0, 1))
		assert.GreaterOrEqual(t, together.Pods[1].StartAt, together.Pods[0].Seconds, "one unbound pod puts all on one node")
	}
}

func TestTheAdviceForTheKubeletIsOneConfigThatAnswersEveryFinding(t *testing.T) {
	pods := tempFile(t, `
- {kind: Pod, metadata: {name: db, annotations: {exit-after.winddown.dev/db: 100s}}, spec: {terminationGracePeriodSeconds: 120, containers: [{name: db}]}}
- {kind: Pod, metadata: {name: queue}, spec: {terminationGracePeriodSeconds: 300, containers: [{name: queue}]}}
- {kind: Pod, metadata: {name: dns}, spec: {priority: 2000000000, terminationGracePeriodSeconds: 45, containers: [{name: dns}]}}`)
	for _, config := range []string{"shutdownGracePeriod: 30s\nshutdownGracePeriodCriticalPods: 10s", "kind: KubeletConfiguration"} {
		var c api.Comparison
		require.NoError(t, json.Unmarshal(planJSON(t, "-f", pods, "--compare", "--budget=1h", "--kubelet-config", tempFile(t, config)), &c))
		advice := c.Sizing.AdvisedConfig
		require.Equal(t, "shutdownGracePeriod: 345s\nshutdownGracePeriodCriticalPods: 45s", advice)
		require.Greater(t, len(c.Findings), 2)
		for _, f := range c.Findings {
			assert.Contains(t, f.Remedy, advice, f.ID)
		}
		assert.Empty(t, planOf(t, "-f", pods, "--trigger=node-shutdown", "--kubelet-config", tempFile(t, advice)).Findings)
	}
}

func TestATimeIsMarkedIfItRestsOnAGuess(t *testing.T) {
	doc := planOf(t, "-f", tempFile(t, `
kind: Pod
metadata: {name: web, annotations: {exit-after.winddown.dev/proxy: 2s, exit-after.winddown.dev/known: 1s}}
spec:
  initContainers: [{name: proxy, restartPolicy: Always}]
  containers:
    - {name: known, lifecycle: {preStop: {sleep: {seconds: 1}}}}
    - {name: sleeps, lifecycle: {preStop: {sleep: {seconds: 5}}}}
    - {name: drains, lifecycle: {preStop: {exec: {command: [/drain]}}}}`))
	got := map[string]string{}
	for _, c := range doc.Pods[0].Containers {
		got[c.Name] = fmt.Sprint(c.SignalAssumed, c.EndAssumed, " ", c.Why)
	}
	assert.Equal(t, map[string]string{
		"known": "false false preStop took 1s", "sleeps": "false true preStop took 5s",
		"drains": "true true preStop is assumed to take 1s", "proxy": "true true waited for sleeps to end",
	}, got)
}

func TestATimelineKillsWhatAFindingSaysIsKilled(t *testing.T) {
	checked := 0
	for _, rule := range findings.Rules() {
		f := loadFixture(t, rule.ID)
		for name := range f.files {
			if strings.Contains(name, "kubelet") {
				continue
			}
			doc := f.plan(t, name, "kubelet.yaml")
			for _, found := range doc.Findings {
				pod := doc.Pods[slices.IndexFunc(doc.Pods, func(p api.Pod) bool { return p.Name == found.Pod && p.Namespace == found.Namespace })]
				i := slices.IndexFunc(pod.Containers, func(c api.Container) bool { return c.Name == found.Container })
				if i >= 0 && saysKilled.MatchString(found.Message) {
					checked++
					assert.True(t, pod.Containers[i].Killed, "%s/%s: %s: %s", rule.ID, name, found.Pod, found.Message)
				}
			}
		}
	}
	assert.Greater(t, checked, 10)
}

var saysKilled = regexp.MustCompile(`is killed \d`)

package render

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"

	"github.com/winddown-dev/winddown/internal/api"
)

func documentNaming(text string) api.Document {
	times := api.Times{PreStop: &api.Hook{End: new(api.Seconds(1))}, SignalAt: new(api.Seconds(2)), EndAt: new(api.Seconds(4)), Killed: true}
	steps := []api.Step{{Phase: api.Phase(text), Detail: text}}
	return api.Document{
		Kind: api.KindReport, Seconds: 8, Shutdown: &api.Shutdown{Cause: api.Cause(text), Outcome: api.Outcome(text), Steps: steps},
		Waves: []api.Wave{{Name: text}}, Sizing: &api.Sizing{KubeletConfig: text, KilledPods: []string{text}},
		Pods:     []api.Pod{{Namespace: text, Name: text, Seconds: 4, Steps: steps, Containers: []api.Container{{Name: text, Role: text, Why: text, Times: times, Planned: &times}}}},
		Findings: []api.Finding{{ID: text, Severity: api.Error, Namespace: text, Pod: text, Container: text, File: text, Message: text, Remedy: text + "\n" + text}},
	}
}

// parts returns the elements of doc's page with their attributes, and its text.
func parts(t *testing.T, doc api.Document) (elements []string, text string) {
	var page bytes.Buffer
	require.NoError(t, HTML(&page, doc.Findings, doc.Sizing, doc))
	root, err := html.Parse(&page)
	require.NoError(t, err)
	for n := range root.Descendants() {
		if n.Type == html.TextNode {
			text += n.Data
			continue
		}
		element := n.Data
		for _, a := range n.Attr {
			element += " " + a.Key + "=" + a.Val
		}
		elements = append(elements, element)
	}
	return elements, text
}

func TestNamesStayTextInHTML(t *testing.T) {
	const markup = `"'></pre></style></title><script>alert(1)</script><img src=x onerror=alert(1)>&amp;<!--`
	plainElements, plainText := parts(t, documentNaming("NAME"))
	elements, text := parts(t, documentNaming(markup))
	assert.Equal(t, plainElements, elements)
	assert.Equal(t, strings.ReplaceAll(plainText, "NAME", markup), text)
}

func TestHTMLPlacesBarsAndNeedsNoOtherFile(t *testing.T) {
	elements, text := parts(t, documentNaming("NAME"))
	assert.Subset(t, elements, []string{
		"i class=hook style=left:0%;width:12.5%", "i class=wait style=left:12.5%;width:12.5%", "i class=stop style=left:25%;width:25%", // on the page's axis
		"i class=kill style=left:100%;width:0%", "i class=planned style=left:50%;width:50%", // on the pod's
	})
	assert.NotRegexp(t, `(?m)^(script|link|img)|src=|href=[^#]`, strings.Join(elements, "\n"))
	assert.NotContains(t, text, "url(")
	assert.Contains(t, text, "\n0s1s2s3s4s5s6s7s8sends\n")
}

func TestSARIFKeepsAPathAndAName(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, SARIF(&out, []api.Rule{{ID: "a"}, {ID: "b"}}, []api.Finding{{ID: "b", Namespace: "n", Pod: "[x](y){0}", File: "a b#c.yaml", Line: 3}}))
	var log sarifLog
	require.NoError(t, json.Unmarshal(out.Bytes(), &log))
	result := log.Runs[0].Results[0]
	assert.Equal(t, 1, result.RuleIndex)
	assert.Equal(t, "a%20b%23c.yaml", result.Locations[0].Physical.Artifact.URI)
	assert.Contains(t, result.Message.Text, `n/\[x\](y){{0}}`)
}

func TestSARIFHasWhatGitHubRequires(t *testing.T) {
	found := []api.Finding{{ID: "a", Severity: api.Warning}, {ID: "a", Severity: api.Warning, Namespace: "shop", Pod: "web"}}
	found = append(slices.Repeat(found, MostSARIFResults/2), api.Finding{ID: "a", Severity: api.Error, File: "kubelet.yaml"})
	var out bytes.Buffer
	require.NoError(t, SARIF(&out, []api.Rule{{ID: "a", Summary: "Short.", Detail: strings.Repeat("Long. ", 200)}}, found))
	var log sarifLog
	require.NoError(t, json.Unmarshal(out.Bytes(), &log))
	rule, results := log.Runs[0].Tool.Driver.Rules[0], log.Runs[0].Results
	assert.Equal(t, "Short.", rule.Full.Text)
	assert.Contains(t, rule.Help.Text, "Long.")
	require.Len(t, results, MostSARIFResults)
	for i, uri := range []string{"kubelet.yaml", "node", "cluster/shop/web"} {
		assert.Equal(t, uri, results[i].Locations[0].Physical.Artifact.URI)
		assert.Equal(t, 1, results[i].Locations[0].Physical.Region.StartLine)
	}
	assert.NotEqual(t, results[1].Fingerprints, results[3].Fingerprints, "two alike in one file are two alerts")
}

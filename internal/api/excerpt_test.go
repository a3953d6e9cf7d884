package api

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// shutdownOf has pods of two containers, whose names and times compress as badly as real ones.
func shutdownOf(pods int) Document {
	random := rand.New(rand.NewPCG(1, 2))
	at := func() *Seconds { return new(Seconds(random.IntN(30_000)) / 1000) }
	doc := New(KindReport, Winddown)
	doc.Seconds, doc.Shutdown = 31, &Shutdown{Cause: Logind, Outcome: Complete, StartedAt: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)}
	for range pods {
		p := Pod{Namespace: "shop", Name: fmt.Sprintf("web-%x", random.Uint64()), UID: fmt.Sprintf("%x%x", random.Uint64(), random.Uint64()), State: Stopped, Seconds: *at()}
		for _, name := range []string{"proxy", "app"} {
			p.Containers = append(p.Containers, Container{Name: name, Role: "main", Times: Times{SignalAt: at(), EndAt: at(), KillAt: at()}, Planned: &Times{SignalAt: new(Seconds(2)), EndAt: new(Seconds(3))}})
		}
		p.Steps = []Step{{Withdraw, *at(), Done, "off the ready list"}, {Release, *at(), Done, "deleted"}}
		doc.Pods = append(doc.Pods, p)
	}
	return doc
}

func unpack(text string) (Document, error) {
	e, err := ParseExcerpt(text)
	if err != nil {
		return Document{}, err
	}
	return e.Document()
}

func TestASmallReportIsExcerptedWhole(t *testing.T) {
	doc, err := unpack(ExcerptOf(shutdownOf(15)))
	require.NoError(t, err)
	assert.Equal(t, shutdownOf(15), doc)
}

func TestAnExcerptOfAFullNodeKeepsWhatWentWrongAndEveryCount(t *testing.T) {
	whole := shutdownOf(500)
	killed, left, failed := &whole.Pods[300], &whole.Pods[400], &whole.Pods[499]
	killed.Containers[1].Killed, left.Containers[0].EndAt, failed.Steps[0].Result = true, nil, Failed
	killed.Seconds, left.Seconds, failed.Seconds, whole.Pods[0].Seconds = 0, 0, 0, 0
	whole.Findings = []Finding{{ID: "kept", Namespace: "shop", Pod: killed.Name}, {ID: "omitted", Namespace: "shop", Pod: whole.Pods[0].Name}}

	text := ExcerptOf(whole)
	assert.LessOrEqual(t, len(text), MaxExcerpt)
	doc, err := unpack(text)
	require.NoError(t, err)
	t.Log("pods that fit:", len(doc.Pods))
	assert.Subset(t, doc.Pods, []Pod{*killed, *left, *failed})
	assert.Equal(t, whole.Findings[:1], doc.Findings)
	assert.Equal(t, Tally{Pods: 500, Killed: 1, LeftRunning: 1}, doc.Tally())
	assert.Zero(t, whole.Shutdown.Omitted, "the whole report is left as it was")

	for i := range whole.Pods {
		whole.Pods[i].Containers[1].Killed = true
	}
	doc, err = unpack(ExcerptOf(whole))
	require.NoError(t, err)
	assert.Equal(t, 500, doc.Tally().Killed)
}

func TestTheSummaryGoesAloneIfNothingElseFits(t *testing.T) {
	doc := shutdownOf(1)
	doc.Shutdown.Steps = []Step{{Detail: strings.Repeat("x", maxInflated)}}
	e, err := ParseExcerpt(ExcerptOf(doc))
	require.NoError(t, err)
	assert.Equal(t, doc.Summary(), e.Summary)
	_, err = e.Document()
	assert.ErrorContains(t, err, "only a summary")
}

func TestAnExcerptIsNotTrusted(t *testing.T) {
	packed := func(plain string) string {
		var b bytes.Buffer
		w := gzip.NewWriter(&b)
		fmt.Fprint(w, plain)
		require.NoError(t, w.Close())
		return string(marshal(Excerpt{shutdownOf(0).Summary(), b.Bytes()}))
	}
	const head = `{"kind": "Report", "shutdown": {}, `
	for text, want := range map[string]string{
		"{":                                "unexpected end of JSON",
		"{}":                               "no startedAt",
		strings.Repeat(" ", MaxExcerpt+1):  "the limit is 4096",
		packed(strings.Repeat(" ", 1<<20)): "unpacks to more than",
		packed(`{"kind": "Report"}`):       "not the report of a node's shutdown",
		packed(head + `"pods": [{"startAt": 1e17, "seconds": 1e17}]}`): "out of range",
		packed(head + `"pods": [{"containers": [{"planned": {}}]}]}`):  "missing",
	} {
		_, err := unpack(text)
		assert.ErrorContains(t, err, want)
	}
}

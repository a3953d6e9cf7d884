package handoverspec

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/test/actors"
)

func TestParse(t *testing.T) {
	pod := actors.Pod("db", 30, actors.Sidecar("proxy", "0s"), actors.Main("app", "0s").Serving("tcp"))
	pod.Spec.HostNetwork = true
	spec, err := Parse("done: {httpGet: {port: http}}", pod)
	require.NoError(t, err)
	assert.Equal(t, "app", spec.Container)
	assert.Equal(t, time.Minute, spec.Timeout())

	const done = "done: {exec: {command: [x]}}\n"
	for text, want := range map[string]string{
		"":                              "want one mapping",
		"leader":                        "want a",
		"begin: {exec: {command: [x]}}": ":1: done: a handover needs this handler",
		done + "container: other":       ":2: container: want a main container or a sidecar",
		done + "timeoutSeconds: 0":      ":2: timeoutSeconds: want 1 to",
		done + "timeout: 5":             `:2: unknown field "timeout"`,
		done + "undo: {}":               ":2: undo: want either exec or httpGet",
		`done: {httpGet: {scheme: "http://a/#", port: http}}`: "HTTP or HTTPS",
		"done: {exec: {}}":                     "exec has no command",
		"done: {tcpSocket: {port: 80}}":        "unknown field",
		"done: {httpGet: {host: a, port: 80}}": "httpGet takes no host",
		"done: {httpGet: {port: 10250}}":       `the container declares no port "10250"`,
	} {
		_, err := Parse(text, pod)
		assert.ErrorContains(t, err, want, text)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"timeoutSeconds": 5, "done": {"httpGet": {"port": 80}}, "undo": {"exec": {"command": ["a"]}}}`)
	pod := actors.Pod("db", 30, actors.Main("app", "0s"))
	f.Fuzz(func(t *testing.T, text string) {
		if spec, err := Parse(text, pod); err == nil {
			assert.Positive(t, spec.Timeout())
			assert.True(t, spec.Done.HTTPGet == nil || spec.Done.HTTPGet.Host == "")
		}
	})
}

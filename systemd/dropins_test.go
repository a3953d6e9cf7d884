package systemd

import (
	"fmt"
	"io/fs"
	"os"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The answers are those of "systemd-analyze timespan" in systemd 252.
func TestTimeSpans(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90": 90 * time.Second, "1min 30s": 90 * time.Second, "1min30": 90 * time.Second, "1.5h": 90 * time.Minute, "2 h": 2 * time.Hour,
		".5s": 500 * time.Millisecond, "1 2": 3 * time.Second, "+5": 5 * time.Second, "3µs": 3 * time.Microsecond, "12.34s.56": 12900 * time.Millisecond,
		"1M": 2629800 * time.Second, "1y": 31557600 * time.Second, "infinity": Infinity,
	} {
		got, ok := parseTimeSpan(text)
		assert.True(t, ok, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "5.", "1e3", "-1", "1.2.3", "10 x", "1mins", "30 # half a minute"} {
		_, ok := parseTimeSpan(text)
		assert.False(t, ok, text)
	}
}

func TestAssignments(t *testing.T) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	sets := func(value string) *fstest.MapFile { return file("[Login]\nKey=" + value) }
	link := func(target string) *fstest.MapFile {
		return &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
	}
	root := t.TempDir()
	require.NoError(t, os.CopyFS(root, fstest.MapFS{
		"etc/systemd/logind.conf":                   file("\uFEFF[Login]\r\n#Key=5\r\n  Key = 1min \\\r\n; note\r\n 1\r\n[Other]\r\nKey=7\r\n"),
		"usr/lib/systemd/logind.conf":               sets("hidden by the one in /etc"),
		"usr/lib/systemd/logind.conf.d/10-a.conf":   sets("10"),
		"run/systemd/logind.conf.d/10-a.conf":       sets("11"),
		"etc/systemd/logind.conf.d/99-kubelet.conf": sets("99"),
		"usr/lib/systemd/logind.conf.d/masked.conf": sets("20"),
		"etc/systemd/logind.conf.d/masked.conf":     link("/dev/null"),
		"usr/lib/systemd/logind.conf.d/vendor.conf": link("/opt/vendor"),
		"opt/vendor": sets("30"),
		"etc/systemd/logind.conf.d/x-invalid.conf":    sets("soon"),
		"etc/systemd/logind.conf.d/y-no-section.conf": file("Key=40"),
		"etc/systemd/logind.conf.d/z.conf.bak":        sets("50"),
	}))
	found, err := Assignments(root, "logind.conf")
	require.NoError(t, err)
	var got []string
	for _, a := range found {
		if span, ok := a.TimeSpan(); ok && a.Section == "Login" && a.Key == "Key" {
			got = append(got, fmt.Sprintf("%s:%d %s", a.File, a.Line, span))
		}
	}
	assert.Equal(t, []string{
		"/etc/systemd/logind.conf:3 1m1s",
		"/run/systemd/logind.conf.d/10-a.conf:2 11s",
		"/etc/systemd/logind.conf.d/99-kubelet.conf:2 1m39s",
		"/usr/lib/systemd/logind.conf.d/vendor.conf:2 30s",
	}, got)
}

func FuzzAssignments(f *testing.F) {
	f.Add("[Login]\nKey=1min \\\n 2.5s")
	f.Fuzz(func(t *testing.T, text string) {
		for _, a := range assignmentsIn("f", text) {
			span, _ := a.TimeSpan()
			assert.GreaterOrEqual(t, span, time.Duration(0))
			assert.Positive(t, a.Line)
		}
	})
}

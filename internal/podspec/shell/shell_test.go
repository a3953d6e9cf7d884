package shell

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/winddown-dev/winddown/ordering"
)

func sh(script string) []string { return []string{"/bin/sh", "-c", script} }

func TestLength(t *testing.T) {
	for _, tt := range []struct {
		argv    []string
		least   time.Duration
		certain bool
	}{
		{[]string{"sleep", "5"}, 5 * time.Second, true},
		{[]string{"/bin/sleep", "1m", "0.5s"}, 60500 * time.Millisecond, true},
		{[]string{"sleep", "infinity"}, ordering.Never, true},
		{[]string{"sleep", "NaN"}, 0, false},
		{[]string{"bash", "--norc", "-ec", "--", `exec sleep "7"`}, 7 * time.Second, true},
		{sh("echo bye; sleep 2 && sleep 3 && kill 1"), 5 * time.Second, true},
		{sh("sleep 15; nginx -s quit"), 15 * time.Second, false},
		{sh("sleep inf; sleep inf"), ordering.Never, true},
		{sh("while pgrep envoy; do sleep 5; done"), 0, false},
		{sh("sleep 1; [ -f /drain ] && sleep 60"), time.Second, false},
		{sh("if ! leader; then exit 0; fi; sleep 60"), 0, false},
		{sh("sleep 30 &"), 0, false},
		{sh("sleep $DELAY"), 0, false},
		{sh("echo 'sleep 30' # sleep 40"), 0, true},
		{sh("sleep 'unclosed"), 0, false},
		{[]string{"/wait-shutdown"}, 0, false},
	} {
		least, certain := Length(tt.argv)
		assert.Equal(t, tt.least, least, "%q", tt.argv)
		assert.Equal(t, tt.certain, certain, "%q", tt.argv)
	}
}

func TestAsPID1(t *testing.T) {
	for want, commands := range map[Deafness][][]string{
		Listens: {
			nil,
			{"/app"},
			{"tini", "--", "sleep", "1"},
			{"sh", "/entrypoint.sh"},
			sh("app --flag 'a; b'"), sh("migrate && exec app"),
			sh("trap 'exit' TERM; sleep 100 & wait"), sh(". /lib.sh; run"), sh("if test -e /a; then exec a; else exec b; fi"), sh("'unclosed"),
			sh("trap exit TERM; while true; do sleep 1; done"), sh("if debug; then exec sleep inf; fi; app"),
		},
		Idler: {{"sleep", "3600"}, {"/usr/bin/tail", "-f", "/dev/null"}, sh("setup; exec sleep infinity")},
		Shell: {
			sh("export; sleep 9999"), sh("while true; do work; done"), sh("app | tee log"), sh("app & wait"),
			sh("trap exit TERM; sleep infinity"), sh(`trap "" TERM; trap reload HUP; sleep 5`), sh("exec 2>&1; echo exec trap; sleep 9"),
		},
		SomeShells: {sh("migrate && app"), sh("set -e\napp")},
	} {
		for _, argv := range commands {
			assert.Equal(t, want, AsPID1(argv), "%q", argv)
		}
	}
}

func TestQuits(t *testing.T) {
	for _, argv := range [][]string{
		{"/cloud-sql-proxy", "shutdown"}, {"nginx", "-s", "quit"}, sh("kill 1"), sh("echo bye; curl -X POST http://localhost:15000/quitquitquit || true"),
	} {
		after, quits := Quits(argv)
		assert.True(t, quits, "%q", argv)
		assert.Zero(t, after)
	}
	for _, argv := range [][]string{
		{"pilot-agent", "request", "POST", "drain"},
		{"/wait-shutdown"},
		sh("kill -USR1 1"), sh("touch /tmp/shutdown"), sh("echo stop"),
		sh("while nc -z localhost 80; do sleep 1; done; kill 1"), sh("/wait-for-app && kill 1"),
	} {
		_, quits := Quits(argv)
		assert.False(t, quits, "%q", argv)
	}
	after, _ := Quits(sh("sleep 5 && pkill envoy"))
	assert.Equal(t, 5*time.Second, after)
}

func TestPrograms(t *testing.T) {
	assert.Equal(t, []string{"/bin/sh", "sleep", "nginx"}, Programs(sh("echo bye; sleep 5 && exec nginx -s quit")))
	assert.Equal(t, []string{"/bin/sh"}, Programs(sh("PATH=/opt/bin; drain")))
	assert.Equal(t, []string{"/bin/sh"}, Programs(sh("curl x || wget x")))
	assert.Empty(t, Programs(nil))
}

func FuzzScript(f *testing.F) {
	f.Add("sleep 1 && exec sh -c 'kill 1' | cat")
	f.Fuzz(func(t *testing.T, text string) {
		least, _ := Length(sh(text))
		after, _ := Quits(sh(text))
		assert.GreaterOrEqual(t, min(least, after), time.Duration(0))
		assert.LessOrEqual(t, AsPID1(sh(text)), SomeShells)
		assert.NotEmpty(t, Programs(sh(text)))
	})
}

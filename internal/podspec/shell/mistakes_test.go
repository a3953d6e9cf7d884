package shell

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Words are separated by "¦".
func TestMistakes(t *testing.T) {
	for command, want := range map[string]string{
		"sleep 5":                          "one program's name",
		"/bin/sh -c¦sleep 5":               "one program's name",
		"/bin/rm /tmp/ready":               "one program's name",
		"nginx -s quit":                    "one program's name",
		"sleep":                            "no time",
		"sleep¦5¦&&¦nginx¦-s¦quit":         "takes all that follows",
		"/bin/sh¦sleep 8; kill 1":          "has no -c",
		"env¦bash¦-e¦sleep¦5":              "has no -c",
		"sh¦-c sleep 5":                    "for options",
		"sh¦-c":                            "no script",
		"sh¦-c¦sleep¦5":                    "only the next argument",
		`sh¦-c¦"sleep 5"`:                  "in quotes",
		"bash¦-c¦flush &; sleep 10":        "syntax error",
		"sh¦-c¦while ok; do sleep 1 done":  "syntax error",
		"sh¦-c¦if ok; then\n  sleep 1\n":   "syntax error",
		"sh¦-c¦sleep 5; echo 'it":          "syntax error",
		"sh¦-ec¦sleep 5 &&":                "syntax error",
		"sh¦-c¦sleep 5\nflush &; sleep 10": "",
		"/opt/my app/stop":                 "",
		`C:\Program Files\stop.exe`:        "",
		"sh¦/opt/my app/stop.sh":           "",
		"sh¦/stop.sh¦a b":                  "",
		"bash¦-o¦pipefail¦-c¦a | b":        "",
		"sh¦-c¦/stop.sh¦name":              "",
		`sh¦-c¦"$STOP"`:                    "",
		"sh¦-c¦cat <<E\nno end":            "",
		"zsh¦-c¦for i (a b) sleep 1":       "",
	} {
		got := Mistake(strings.Split(command, "¦"))
		assert.True(t, strings.Contains(got, want) && (got == "") == (want == ""), "%q: %q", command, got)
	}
	why, atOnce := SyntaxError([]string{"sh", "-c", "sleep 5\nflush &; sleep 10"})
	assert.Contains(t, why, "line 2 ")
	assert.False(t, atOnce, "the first line runs")
}

func TestUnexpanded(t *testing.T) {
	for command, want := range map[string]string{
		"/leave¦--peer=$(PEER)":        "$(PEER)",
		"sleep¦${DELAY}":               "${DELAY}",
		"/leave¦$HOSTNAME":             "$HOSTNAME",
		"sh¦-c¦sleep $(PEER)":          "$(PEER)",
		"sh¦-c¦leave $PEER $(date)":    "",
		"sh¦-c¦leave $(OTHER)":         "",
		"timeout¦5¦sh¦-c¦leave $PEER":  "",
		"su¦app¦-c¦leave $PEER":        "",
		"pkill¦-f¦worker$":             "",
		"powershell.exe¦Stop $(Get-X)": "",
	} {
		got, _ := Unexpanded(strings.Split(command, "¦"), func(name string) bool { return name == "PEER" })
		assert.Equal(t, want, got, command)
	}
}

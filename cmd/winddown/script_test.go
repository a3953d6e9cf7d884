package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/test/manual"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"winddown": main, "kubectl-winddown": main})
}

func TestScripts(t *testing.T) {
	examples, err := filepath.Abs("../../examples")
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{
		Dir:           "testdata/script",
		UpdateScripts: *manual.Update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("TMPDIR", os.TempDir()) // the script's own is too long for a socket's path
			return os.CopyFS(filepath.Join(env.WorkDir, "examples"), os.DirFS(examples))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "fits": fits},
	})
}

// exits CODE COMMAND... runs a command that has to exit with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if err, ok := ts.Exec(args[1], args[2:]...).(interface{ ExitCode() int }); ok {
		code = err.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// fits checks that stdout is within 80 columns and has no escape codes.
func fits(ts *testscript.TestScript, _ bool, _ []string) {
	for line := range strings.SplitSeq(ts.ReadFile("stdout"), "\n") {
		if utf8.RuneCountInString(line) > 80 || strings.Contains(line, "\x1b") {
			ts.Fatalf("does not fit a plain terminal: %q", line)
		}
	}
}

package trust

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func shell(t *testing.T, script string) {
	output, err := exec.CommandContext(t.Context(), "sh", "-ec", "umask 022; "+script).CombinedOutput()
	require.NoError(t, err, string(output))
}

func TestPath(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Chdir(t.TempDir())
		shell(t, "touch file; chmod 666 file")
		assert.NoError(t, Path("file"), "only root is held to the rules")
		return
	}
	t.Setenv("SUDO_UID", "1000")
	for change, problem := range map[string]string{
		"true":                                  "",
		"chmod 775 dir":                         "",
		"chmod 1777 dir":                        "",
		"chown 1000 dir/file":                   "",
		"mv dir real; ln -s real dir":           "",
		"chown 7 dir/file":                      "dir/file belongs to user 7",
		"chown 7 dir":                           "dir belongs to user 7",
		"chmod 666 dir/file":                    "dir/file is writable by everyone",
		"chmod 777 dir":                         "dir is writable by everyone",
		"chmod 775 dir; chgrp 7 dir":            "dir is writable by group 7",
		"rm dir/file; mkdir -m 1777 dir/file":   "dir/file is writable by everyone",
		"rm dir/file; ln -s file dir/file":      "too many links",
		"mv dir a; ln -s a dir; chown -h 7 dir": "dir belongs to user 7",
		"mv dir a; ln -s $PWD/a dir; chown 7 a": "/a belongs to user 7",
		"mv dir a; mkdir -m 777 b; ln -s ../a b/c; ln -s b/c dir": "/b is writable by everyone",
	} {
		t.Run(change, func(t *testing.T) {
			t.Chdir(t.TempDir())
			shell(t, "mkdir dir; touch dir/file; "+change)
			if err := Path("dir/file"); problem == "" {
				assert.NoError(t, err)
			} else {
				require.ErrorContains(t, err, problem)
				assert.ErrorIs(t, IfPresent("", "missing", "dir/file"), ErrUntrusted)
			}
		})
	}
}

func TestLinksStayInsideTheRoot(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	shell(t, "mkdir real; touch real/file; ln -s /../real link")
	resolved, err := Resolve(root, "/link/file")
	require.NoError(t, err)
	assert.Equal(t, root+"/real/file", resolved)
	_, err = Resolve(root, "/link/missing")
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.NoError(t, Path(fmt.Sprintf("/proc/%d/root%s", os.Getpid(), resolved)))
}

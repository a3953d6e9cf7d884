package runtime

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// timedOutInCRIO recognises CRI-O's answer to an exec that has timed out, which is no error.
func timedOutInCRIO(r *cri.ExecSyncResponse) bool {
	return r.GetExitCode() == -1 && string(r.GetStderr()) == "command timed out"
}

// hasExecsInCRIO looks at the processes, as CRI-O has no call that lists execs.
func (c *Client) hasExecsInCRIO(ctx context.Context, id string) (bool, error) {
	main, err := c.Process(ctx, id)
	if err != nil {
		return false, err
	}
	return hasConmonExecs("/proc", id, main.PID)
}

// hasConmonExecs goes by CRI-O having conmon start both a container's main process and
// each exec. Every other process in the container's cgroup descends from one of those.
func hasConmonExecs(proc, id string, mainPID int) (bool, error) {
	read := func(pid, file string) string {
		text, _ := os.ReadFile(filepath.Join(proc, pid, file)) // the process may have gone
		return string(text)
	}
	main := strconv.Itoa(mainPID)
	cgroup := read(main, "cgroup")
	if !strings.Contains(cgroup, id) { // the PID is of another namespace
		return false, fmt.Errorf("the processes of container %s are out of sight", id)
	}
	entries, err := os.ReadDir(proc)
	for _, entry := range entries {
		if pid := entry.Name(); entry.IsDir() && pid != main && read(pid, "cgroup") == cgroup {
			_, rest, _ := strings.Cut(read(pid, "status"), "\nPPid:\t")
			if parent, _, _ := strings.Cut(rest, "\n"); strings.HasPrefix(read(parent, "comm"), "conmon") {
				return true, nil
			}
		}
	}
	return false, err
}

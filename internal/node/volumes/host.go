package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/winddown-dev/winddown/internal/node/kubelet"
)

const (
	defaultKubeletDir = "/var/lib/kubelet"
	// searchTimeout is the longest that a search for the kubelet takes, and searchInterval
	// spaces them out while there is none.
	searchTimeout, searchInterval = time.Second, 10 * time.Second
)

var unescaper = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// Host is a real [Machine]. Its mounts are those of the first process and, if the kubelet
// has a mount namespace of its own, the kubelet's too: either may have some that the
// other does not see.
type Host struct {
	// Proc is where /proc is.
	Proc string
	// FindKubelet returns a process whose PID is 0 if none runs.
	FindKubelet func(context.Context) (kubelet.Process, error)
	// Exec runs a command in the namespaces of the first process.
	Exec func(ctx context.Context, command ...string) error

	mu         sync.Mutex
	found      kubelet.Process
	nextSearch time.Time
}

func (h *Host) kubelet() kubelet.Process {
	h.mu.Lock()
	defer h.mu.Unlock()
	if alive, _ := h.found.State(); !alive && time.Now().After(h.nextSearch) {
		ctx, cancel := context.WithTimeout(context.Background(), searchTimeout)
		defer cancel()
		if h.found, _ = h.FindKubelet(ctx); h.found.PID == 0 { // the host's mounts have to do
			h.nextSearch = time.Now().Add(searchInterval)
		}
	}
	return h.found
}

// apart returns the kubelet's PID if it has a mount namespace of its own, and else 0.
func (h *Host) apart() int {
	pid := h.kubelet().PID
	theirs, err := os.Readlink(h.namespace(pid))
	if hosts, _ := os.Readlink(h.namespace(1)); err != nil || theirs == hosts {
		return 0
	}
	return pid
}

func (h *Host) namespace(pid int) string { return fmt.Sprintf("%s/%d/ns/mnt", h.Proc, pid) }

func (h *Host) table(pid int) ([]Mount, error) {
	proc, err := procfs.NewFS(h.Proc)
	var infos []*procfs.MountInfo
	if err == nil {
		infos, err = proc.GetProcMounts(pid)
	}
	if err != nil {
		return nil, fmt.Errorf("read the mounts of process %d: %w", pid, err)
	}
	mounts := make([]Mount, len(infos))
	for i, info := range infos {
		mounts[i] = Mount{unescaper.Replace(info.MountPoint), info.MajorMinorVer, info.Root}
	}
	return mounts, nil
}

// Mounts implements [Machine].
func (h *Host) Mounts() ([]Mount, error) {
	mounts, err := h.table(1)
	pid := h.apart()
	if err != nil || pid == 0 {
		return mounts, err
	}
	theirs, err := h.table(pid)
	shared := make(map[Mount]bool, len(mounts))
	for _, m := range mounts {
		shared[m] = true
	}
	return append(mounts, filter(theirs, func(m Mount) bool { return !shared[m] })...), err
}

// Run implements [Machine].
func (h *Host) Run(ctx context.Context, command ...string) error { return h.Exec(ctx, command...) }

// RunOn implements [Machine]. The host comes first, since it is sure to have the command.
func (h *Host) RunOn(ctx context.Context, mounts []Mount, command ...string) error {
	pid := h.apart()
	if pid == 0 {
		return h.Exec(ctx, slices.Concat(command, points(mounts))...)
	}
	hosts, err := h.table(1)
	if here := among(hosts, mounts); len(here) > 0 {
		err = h.Exec(ctx, slices.Concat(command, points(here))...)
		mounts = filter(mounts, func(m Mount) bool { return !slices.Contains(here, m) })
	}
	if len(mounts) > 0 {
		err = errors.Join(err, h.Exec(ctx, slices.Concat([]string{"nsenter", "--mount=" + h.namespace(pid), "--"}, command, points(mounts))...))
	}
	return err
}

// Files implements [Machine].
func (h *Host) Files() Files {
	p := h.kubelet()
	return Files{Root: fmt.Sprintf("%s/%d/root", h.Proc, cmp.Or(p.PID, 1)), KubeletDir: cmp.Or(p.Flag("root-dir"), defaultKubeletDir)}
}

// Package fence pauses the kubelet, which would restart whatever winddown stops and
// mark it ready again, and brings it back.
//
// It touches the kubelet's process and unit, a timer in systemd, fence.json and, on
// k3s, the runtime's log pipe.
package fence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/state"
	"github.com/winddown-dev/winddown/systemd"
)

// checkInterval is well below the time that a new kubelet takes to act.
const checkInterval = 100 * time.Millisecond

// record is what it takes to undo a fence.
type record struct {
	Unit  string `json:"unit"`
	Timer string `json:"timer,omitempty"`
}

// Fence acts on this node's kubelet.
type Fence struct {
	Systemd *systemd.Manager
	// Unit is the kubelet's. If empty, it is found from the process.
	Unit string
	// RuntimePID returns the container runtime's process.
	RuntimePID func() int
	// DeadMan, if set, lifts the fence that long after Keep has last run.
	DeadMan time.Duration
	RunDir  string
	Log     *zap.Logger

	mu      sync.Mutex
	kept    *record // stands in for a file that cannot be written or read
	paused  kubelet.Process
	unit    string
	until   time.Time
	armed   time.Time
	retired bool
}

func (f *Fence) file() state.File[record] {
	return state.File[record](filepath.Join(f.RunDir, "fence.json"))
}

func (f *Fence) record() (record, error) {
	if f.kept != nil {
		return *f.kept, nil
	}
	return f.file().Load()
}

func serviceName(unit string) string {
	if unit == "" {
		return ""
	}
	return strings.TrimSuffix(unit, ".service") + ".service"
}

// find returns the kubelet and its unit. Its PID is 0 if none runs.
func (f *Fence) find(ctx context.Context) (kubelet.Process, string, error) {
	kubelets, err := kubelet.Find(os.Getpid())
	if err != nil {
		return kubelet.Process{}, "", err
	}
	wanted := serviceName(f.Unit)
	for _, p := range kubelets {
		unit, err := f.Systemd.UnitOf(ctx, p.PID)
		if err != nil {
			return p, "", err
		}
		if unit == wanted || (wanted == "" && strings.HasSuffix(unit, ".service")) {
			return p, unit, nil
		}
	}
	if wanted != "" { // its process may go by any name
		pid, err := f.Systemd.MainPID(ctx, wanted)
		if p, alive := kubelet.Inspect(pid); err != nil || alive {
			return p, wanted, err
		}
	}
	if len(kubelets) > 0 {
		return kubelets[0], "", fmt.Errorf("no known service could restart the kubelet (process %d): check --kubelet-unit", kubelets[0].PID)
	}
	return kubelet.Process{}, "", nil
}

// Profile returns the layout of this node.
func (f *Fence) Profile(ctx context.Context) node.Profile {
	p, _, err := f.find(ctx)
	return node.Profile{PausesNetwork: err == nil && p.PID != 0 && p.IsParentOf(f.RuntimePID())}
}

// KubeletRuns reports whether a kubelet is running, and not paused.
func (f *Fence) KubeletRuns(ctx context.Context) bool {
	p, _, _ := f.find(ctx) // one without a known unit runs all the same
	return p.PID != 0 && !p.Paused
}

// Check returns why the fence would not hold. It changes nothing.
func (f *Fence) Check(ctx context.Context) error {
	p, unit, err := f.find(ctx)
	if err != nil || p.PID == 0 {
		return err
	}
	// Another user's rights say nothing about the agent's.
	if err := syscall.Kill(p.PID, 0); err != nil && os.Geteuid() == 0 {
		return fmt.Errorf("signal the kubelet (process %d): %w", p.PID, err)
	}
	if can, err := f.Systemd.CanRestart(ctx, unit); !can {
		return cmp.Or(err, fmt.Errorf("systemd would refuse to restart %s after the pause: it is masked, or refuses a manual start or stop", unit))
	}
	return nil
}

// Pause stops the kubelet's process, if one runs, and says what it did. Should
// winddown be gone by until, systemd restarts the kubelet then.
func (f *Fence) Pause(ctx context.Context, until time.Time) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.until, f.retired = until, false
	return f.pause(ctx)
}

func (f *Fence) pause(ctx context.Context) (string, error) {
	p, unit, err := f.find(ctx)
	if err != nil || p.PID == 0 {
		return "no kubelet runs", err
	}
	if err := f.arm(ctx, unit); err != nil {
		return "", err
	}
	if err := syscall.Kill(p.PID, syscall.SIGSTOP); err != nil {
		return "", fmt.Errorf("pause the kubelet: %w", err)
	}
	f.paused, f.unit = p, unit
	return "paused " + unit, nil
}

// arm comes before the pause, so that no crash can leave the kubelet paused for
// good. An earlier timer goes only once the new one runs.
func (f *Fence) arm(ctx context.Context, unit string) error {
	earlier, err := f.record()
	if err == nil && f.DeadMan == 0 {
		return nil
	}
	after := max(time.Second, time.Until(f.until))
	if f.DeadMan > 0 {
		after = min(after, f.DeadMan)
	}
	r := record{Unit: unit}
	stopping, err := f.Systemd.Stopping(ctx)
	if err == nil && !stopping { // a stopping system starts no timer, and needs none
		r.Timer, err = f.Systemd.Schedule(ctx, "winddown-unfence", after,
			[]string{"systemctl", "kill", "--kill-who=main", "--signal=SIGKILL", "--", unit},
			[]string{"systemctl", "restart", "--", unit})
	}
	if err != nil {
		return err
	}
	if err := f.file().Save(r); err != nil {
		f.Log.Error("cannot note the fence; after a crash, only its timer will lift it", zap.Error(err))
	}
	f.kept, f.armed = &r, time.Now()
	return f.disarm(ctx, earlier)
}

func (f *Fence) disarm(ctx context.Context, r record) error {
	if r.Timer == "" {
		return nil
	}
	return f.Systemd.Stop(ctx, r.Timer)
}

// Keep pauses any kubelet that takes the paused one's place, and puts a dead
// man's timer off, until ctx ends.
func (f *Fence) Keep(ctx context.Context) {
	var logs drainer
	defer logs.close()
	for {
		f.mu.Lock()
		var err error
		switch {
		case f.retired || time.Now().After(f.until):
		case !f.paused.Alive():
			_, err = f.pause(ctx)
		case f.DeadMan > 0 && time.Since(f.armed) > f.DeadMan/4:
			err = f.arm(ctx, f.unit)
		}
		if err != nil && ctx.Err() == nil {
			f.Log.Warn("cannot keep the kubelet fenced", zap.Error(err))
		}
		if pid := f.RuntimePID(); f.paused.IsParentOf(pid) {
			logs.drain(pid, f.Log)
		}
		f.mu.Unlock()
		if !clock.Sleep(ctx, checkInterval) {
			return
		}
	}
}

// StopKubelet ends the paused kubelet ahead of the system's shutdown. systemd would
// wake it to deliver SIGTERM, and it would act on what it knew before the pause.
func (f *Fence) StopKubelet(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.retired = true
	r, err := f.kill(ctx)
	if err != nil || r.Unit == "" {
		return err
	}
	return f.Systemd.Stop(ctx, r.Unit)
}

// Lift brings the kubelet back, by a restart and not by SIGCONT: with its stale
// caches it would revive deleted pods, or write under an unmounted volume.
func (f *Fence) Lift(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	r, err := f.kill(ctx)
	if err != nil || r.Unit == "" {
		return err
	}
	if err := f.Systemd.Restart(ctx, r.Unit); err != nil {
		return err
	}
	f.kept = nil
	return errors.Join(f.disarm(ctx, r), f.file().Remove())
}

// kill ends a paused kubelet, and returns the fence's record, which is zero if
// there is no fence.
func (f *Fence) kill(ctx context.Context) (record, error) {
	r, unreadable := f.record()
	if errors.Is(unreadable, fs.ErrNotExist) {
		return record{}, nil
	}
	p, unit, err := f.find(ctx)
	if err == nil && (unreadable != nil || r.Unit == "") { // there was a fence, and the kubelet shows whether it still stands
		if p.PID != 0 && !p.Paused {
			return record{}, f.file().Remove()
		}
		if r = (record{Unit: cmp.Or(unit, serviceName(f.Unit), "kubelet.service")}); p.Paused {
			f.kept = &r
		}
	}
	if err == nil && p.PID != 0 && (p.Paused || p.PID == f.paused.PID) {
		err = syscall.Kill(p.PID, syscall.SIGKILL)
	}
	return r, err
}

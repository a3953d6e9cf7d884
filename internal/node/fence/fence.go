// Package fence pauses the kubelet, which would restart whatever winddown stops and
// mark it ready again, and brings it back.
//
// It touches the kubelet's process and unit, a timer and a service in systemd, fence.json,
// takeover.conf, takeover.sh and, on k3s, the runtime's log pipe.
package fence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/state"
)

// checkInterval is well below the time that a new kubelet takes to act.
const checkInterval = 100 * time.Millisecond

// record is what it takes to undo a fence.
type record struct {
	Unit  string `json:"unit"`
	Timer string `json:"timer,omitempty"`
}

// Systemd is what the fence asks of the service manager.
type Systemd interface {
	kubelet.Services
	Stopping(ctx context.Context) (bool, error)
	State(ctx context.Context, unit string) (string, error)
	CanRestart(ctx context.Context, unit string) (bool, error)
	Restart(ctx context.Context, unit string) error
	Stop(ctx context.Context, unit string) error
	Schedule(ctx context.Context, prefix string, after time.Duration, commands ...[]string) (string, error)
}

// Fence acts on this node's kubelet.
type Fence struct {
	Systemd Systemd
	// Unit is the kubelet's. If empty, it is found from the process.
	Unit string
	// RuntimePID returns the container runtime's process.
	RuntimePID func() int
	// DeadMan, if set, lifts the fence that long after Keep has last run.
	DeadMan time.Duration
	RunDir  string
	Log     *zap.Logger

	// locate replaces the search of the machine's processes. Tests step in here.
	locate func() kubelet.Process

	mu      sync.Mutex
	kept    *record // stands in for a file that cannot be written or read
	paused  kubelet.Process
	until   time.Time
	armedAt time.Time
	// armedFor is the until that the timer was set by.
	armedFor time.Time
	// stopped means that the kubelet is gone for the system's shutdown.
	stopped bool
}

func (f *Fence) file() state.File[record] { return recordIn(f.RunDir) }

func recordIn(runDir string) state.File[record] {
	return state.File[record](filepath.Join(runDir, "fence.json"))
}

func (f *Fence) record() (record, error) {
	if f.kept != nil {
		return *f.kept, nil
	}
	return f.file().Load()
}

func (f *Fence) find(ctx context.Context) (kubelet.Process, error) {
	if f.locate != nil {
		return f.locate(), nil
	}
	return kubelet.Find(ctx, f.Systemd, f.Unit)
}

// Profile returns the layout of this node.
func (f *Fence) Profile(ctx context.Context) node.Profile {
	p, _ := f.find(ctx) // Pause reports the error
	// Whatever its name, a kubelet that starts the runtime holds the rest of the node too.
	p.Profile.PausesNetwork = p.Profile.PausesNetwork || p.IsParentOf(f.RuntimePID())
	return p.Profile
}

// KubeletRuns reports whether a kubelet is running, and not paused.
func (f *Fence) KubeletRuns(ctx context.Context) bool {
	p, err := f.find(ctx)
	if err != nil { // one that systemd does not vouch for runs all the same
		runs, _ := kubelet.Runs(os.Getpid())
		return runs
	}
	return p.PID != 0 && !p.Paused
}

// Check returns why the fence would not hold. It changes nothing.
func (f *Fence) Check(ctx context.Context) error {
	p, err := f.find(ctx)
	if err != nil || p.PID == 0 {
		return err
	}
	// Another user's rights say nothing about the agent's.
	if err := syscall.Kill(p.PID, 0); err != nil && os.Geteuid() == 0 {
		return fmt.Errorf("signal the kubelet (process %d): %w", p.PID, err)
	}
	if can, err := f.Systemd.CanRestart(ctx, p.Unit); !can {
		return cmp.Or(err, fmt.Errorf("systemd would refuse to restart %s after the pause: it is masked, or refuses a manual start or stop", p.Unit))
	}
	return nil
}

// Pause stops the kubelet's process, if one runs, and says what it did. Should
// winddown be gone by until, systemd restarts the kubelet then. Another call
// with a later until puts that off.
func (f *Fence) Pause(ctx context.Context, until time.Time) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.until, f.stopped = until, false
	return f.pause(ctx)
}

func (f *Fence) pause(ctx context.Context) (string, error) {
	p, err := f.find(ctx)
	if err != nil || p.PID == 0 {
		return "no kubelet runs", err
	}
	if err := f.arm(ctx, p); err != nil {
		return "", err
	}
	if err := syscall.Kill(p.PID, syscall.SIGSTOP); err != nil {
		return "", fmt.Errorf("pause the kubelet: %w", err)
	}
	// A signal takes a moment, and until then the kubelet may still begin to stop a pod.
	for range 100 {
		if alive, paused := p.State(); paused || !alive || !clock.Sleep(ctx, time.Millisecond) {
			break
		}
	}
	f.paused = p
	return "paused " + p.Unit, nil
}

// arm comes before the pause, so that no crash can leave the kubelet paused for
// good. An earlier timer goes only once the new one runs.
func (f *Fence) arm(ctx context.Context, p kubelet.Process) error {
	earlier, err := f.record()
	if err == nil && f.DeadMan == 0 && !f.until.After(f.armedFor) && (!p.Supervised || p.PID == f.paused.PID) {
		return nil
	}
	after := max(time.Second, time.Until(f.until))
	if f.DeadMan > 0 {
		after = min(after, f.DeadMan)
	}
	r := record{Unit: p.Unit}
	stopping, err := f.Systemd.Stopping(ctx)
	if err == nil && !stopping { // a stopping system starts no timer, and needs none
		r.Timer, err = f.Systemd.Schedule(ctx, "winddown-unfence", after, liftCommands(p)...)
	}
	if err != nil {
		return err
	}
	if err := f.file().Save(r); err != nil {
		f.Log.Error("cannot note the fence; after a crash, only its timer will lift it", zap.Error(err))
	}
	f.kept, f.armedAt, f.armedFor = &r, time.Now(), f.until
	return f.disarm(ctx, earlier)
}

// liftCommands are what the timer runs. A service with KillMode=process, or one that
// runs a container, would leave a paused kubelet that is not its main process as it is.
func liftCommands(p kubelet.Process) [][]string {
	kill := []string{"systemctl", "kill", "--kill-who=main", "--signal=SIGKILL", "--", p.Unit}
	if p.Supervised {
		kill = p.KillCommand()
	}
	return [][]string{kill, {"systemctl", "restart", "--", p.Unit}}
}

func (f *Fence) disarm(ctx context.Context, r record) error {
	if r.Timer == "" {
		return nil
	}
	return f.Systemd.Stop(ctx, r.Timer)
}

// Keep pauses the kubelet again if it is woken or replaced, and puts a dead man's
// timer off, until ctx ends.
func (f *Fence) Keep(ctx context.Context) {
	var logs drainer
	defer logs.close()
	for {
		f.mu.Lock()
		if err := f.maintain(ctx); err != nil && ctx.Err() == nil {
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

func (f *Fence) maintain(ctx context.Context) (err error) {
	switch alive, paused := f.paused.State(); {
	case f.stopped || time.Now().After(f.until):
	case !alive:
		_, err = f.pause(ctx)
	case !paused:
		err = f.pauseWoken(ctx)
	case f.DeadMan > 0 && time.Since(f.armedAt) > f.DeadMan/4:
		err = f.arm(ctx, f.paused)
	}
	return err
}

// pauseWoken kills the kubelet if it was systemd that woke it, in order to stop it.
// systemd would wait for a paused one until the unit's stop timeout.
func (f *Fence) pauseWoken(ctx context.Context) error {
	f.Log.Warn("the kubelet was woken; pausing it again", zap.Int("pid", f.paused.PID))
	if err := syscall.Kill(f.paused.PID, syscall.SIGSTOP); err != nil {
		return err
	}
	if state, err := f.Systemd.State(ctx, f.paused.Unit); state != "deactivating" {
		return err
	}
	return syscall.Kill(f.paused.PID, syscall.SIGKILL)
}

// StopKubelet ends the paused kubelet ahead of the system's shutdown. systemd would
// wake it to deliver SIGTERM, and it would act on what it knew before the pause.
func (f *Fence) StopKubelet(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stopped = true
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
	f.kept, f.armedFor = nil, time.Time{}
	return errors.Join(f.disarm(ctx, r), f.file().Remove())
}

// kill ends a paused kubelet, and returns the fence's record, which is zero if
// there is no fence.
func (f *Fence) kill(ctx context.Context) (record, error) {
	r, unreadable := f.record()
	if errors.Is(unreadable, fs.ErrNotExist) {
		return record{}, nil
	}
	p, err := f.find(ctx)
	if err == nil && (unreadable != nil || r.Unit == "") { // there was a fence, and the kubelet shows whether it still stands
		if p.PID != 0 && !p.Paused {
			return record{}, f.file().Remove()
		}
		if r = (record{Unit: cmp.Or(p.Unit, kubelet.ServiceName(f.Unit), "kubelet.service")}); p.Paused {
			f.kept = &r
		}
	}
	if err == nil && p.PID != 0 && (p.Paused || p.PID == f.paused.PID) {
		err = syscall.Kill(p.PID, syscall.SIGKILL)
	}
	return r, err
}

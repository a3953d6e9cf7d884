package fence

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/node/kubelet"
)

// fakeSystemd has one service, whose main process stands in for the kubelet.
type fakeSystemd struct {
	t      *testing.T
	pid    int
	state  string
	masked bool
	calls  []string
	// supervised makes the process a child of the service's, and timer has the last timer's commands.
	supervised bool
	timer      [][]string
}

func (s *fakeSystemd) UnitOf(context.Context, int) (string, error)      { return "", nil }
func (s *fakeSystemd) MainPID(context.Context, string) (int, error)     { return s.pid, nil }
func (s *fakeSystemd) Stopping(context.Context) (bool, error)           { return false, nil }
func (s *fakeSystemd) State(context.Context, string) (string, error)    { return s.state, nil }
func (s *fakeSystemd) CanRestart(context.Context, string) (bool, error) { return !s.masked, nil }

func (s *fakeSystemd) Restart(_ context.Context, unit string) error { return s.note("restart " + unit) }

func (s *fakeSystemd) Stop(_ context.Context, unit string) error { return s.note("stop " + unit) }

func (s *fakeSystemd) Schedule(_ context.Context, _ string, after time.Duration, commands ...[]string) (string, error) {
	s.timer = commands
	timer := fmt.Sprintf("%.0fh.timer", after.Hours())
	return timer, s.note("start " + timer)
}

func (s *fakeSystemd) note(call string) error {
	s.calls = append(s.calls, call)
	return nil
}

func (s *fakeSystemd) start() {
	cmd := exec.CommandContext(s.t.Context(), "sleep", "600")
	require.NoError(s.t, cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() })
	s.pid = cmd.Process.Pid
}

// await returns the next change of the process's state.
func (s *fakeSystemd) await() (status syscall.WaitStatus) {
	_, err := syscall.Wait4(s.pid, &status, syscall.WUNTRACED, nil)
	require.NoError(s.t, err)
	return status
}

func newFence(s *fakeSystemd, runDir string) *Fence {
	locate := func() kubelet.Process {
		p, alive := kubelet.Inspect(s.pid)
		if alive {
			p.Unit, p.Supervised = "fake.service", s.supervised
		}
		return p
	}
	return &Fence{locate: locate, Systemd: s, Unit: "fake", RuntimePID: func() int { return 0 }, RunDir: runDir, Log: zap.NewNop()}
}

func paused(t *testing.T) (*Fence, *fakeSystemd) {
	s := &fakeSystemd{t: t, state: "active"}
	s.start()
	f := newFence(s, t.TempDir())
	detail, err := f.Pause(t.Context(), time.Now().Add(time.Hour))
	require.NoError(t, err)
	require.Equal(t, "paused fake.service", detail)
	require.True(t, s.await().Stopped())
	return f, s
}

func TestTheNextProcessLiftsTheFence(t *testing.T) {
	f, s := paused(t)
	assert.False(t, f.KubeletRuns(t.Context()))
	require.NoError(t, newFence(s, f.RunDir).Lift(t.Context()))
	assert.Equal(t, syscall.SIGKILL, s.await().Signal())
	assert.Equal(t, []string{"start 1h.timer", "restart fake.service", "stop 1h.timer"}, s.calls)
	assert.NoFileExists(t, string(f.file()))
}

func TestTheFenceOfAnEarlierReleaseIsLifted(t *testing.T) {
	_, s := paused(t)
	runDir := t.TempDir()
	require.NoError(t, os.CopyFS(runDir, os.DirFS("../../../test/testdata/state-260dac6/during/run")))
	require.NoError(t, newFence(s, runDir).Lift(t.Context()))
	assert.Equal(t, syscall.SIGKILL, s.await().Signal())
	assert.Equal(t, []string{"restart kubelet.service", "stop winddown-unfence-72tlje5r.timer"}, s.calls[1:])
}

func TestAFenceIsLiftedWithoutItsRecord(t *testing.T) {
	f, s := paused(t)
	require.NoError(t, os.WriteFile(string(f.file()), []byte("{"), 0o600))
	require.NoError(t, newFence(s, f.RunDir).Lift(t.Context()))
	assert.Equal(t, syscall.SIGKILL, s.await().Signal())
	assert.Contains(t, s.calls, "restart fake.service")
}

func TestOnlyALaterDeadlineMovesTheTimer(t *testing.T) {
	f, s := paused(t)
	later := time.Now().Add(2 * time.Hour)
	for _, until := range []time.Time{f.until, later, later} {
		_, err := f.Pause(t.Context(), until)
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"start 1h.timer", "start 2h.timer", "stop 1h.timer"}, s.calls)
}

func TestAWokenKubeletIsPausedAgain(t *testing.T) {
	f, s := paused(t)
	require.NoError(t, syscall.Kill(s.pid, syscall.SIGCONT))
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // Keep looks once
	f.Keep(ctx)
	assert.True(t, s.await().Stopped())
}

func TestAKubeletThatSystemdIsStoppingIsKilled(t *testing.T) {
	f, s := paused(t)
	s.state = "deactivating"
	require.NoError(t, syscall.Kill(s.pid, syscall.SIGCONT))
	require.NoError(t, f.maintain(t.Context()))
	assert.Equal(t, syscall.SIGKILL, s.await().Signal())

	s.start()
	require.NoError(t, f.maintain(t.Context()))
	assert.True(t, s.await().Stopped(), "its successor is paused")
	assert.Equal(t, []string{"start 1h.timer"}, s.calls)
}

func TestStopKubeletEndsTheKeeping(t *testing.T) {
	f, s := paused(t)
	require.NoError(t, f.StopKubelet(t.Context()))
	assert.Equal(t, syscall.SIGKILL, s.await().Signal())
	s.start()
	require.NoError(t, f.maintain(t.Context()))
	assert.NotEqual(t, s.pid, f.paused.PID)
	assert.Equal(t, []string{"start 1h.timer", "stop fake.service"}, s.calls)
}

func TestCheckChangesNothing(t *testing.T) {
	s := &fakeSystemd{t: t}
	s.start()
	f := newFence(s, t.TempDir())
	require.NoError(t, f.Check(t.Context()))
	s.masked = true
	require.ErrorContains(t, f.Check(t.Context()), "would refuse to restart fake.service")
	assert.True(t, f.KubeletRuns(t.Context()))
	assert.Empty(t, s.calls)
}

func TestTheTimerEndsTheKubeletThatASupervisorLastStarted(t *testing.T) {
	s := &fakeSystemd{t: t, state: "active", supervised: true}
	f, until := newFence(s, t.TempDir()), time.Now().Add(time.Hour)
	for range 2 {
		s.start()
		_, err := f.Pause(t.Context(), until)
		require.NoError(t, err)
		require.True(t, s.await().Stopped())

		require.NoError(t, exec.CommandContext(t.Context(), s.timer[0][0], s.timer[0][1:]...).Run())
		assert.Equal(t, syscall.SIGKILL, s.await().Signal())
		assert.Equal(t, []string{"systemctl", "restart", "--", "fake.service"}, s.timer[1])
	}
}

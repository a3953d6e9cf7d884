package podstop

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/node/pidfd"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// Stop signals a container by the quickest path that is sure, unless it has had its signal.
func (c podRuntime) Stop(ctx context.Context, name string, timeout time.Duration) (int32, error) {
	id := c.pod.Running[name].ID
	if earlier, signalled := c.Marks.signals().Get(id); signalled {
		c.notePath(name, earlier.Path, nil)
		return c.finish(ctx, id, earlier, timeout)
	}
	process, why := c.open(ctx, id, timeout)
	if errors.Is(why, pidfd.ErrEnded) {
		return c.awaitEnd(ctx, id, nil, timeout)
	} else if process != nil {
		defer process.Close()
		if why = c.signal(id, process, timeout); why == nil {
			c.notePath(name, api.Direct, nil)
			return c.awaitEnd(ctx, id, process, timeout)
		}
	}

	if err := c.awaitRuntime(ctx, timeout); err != nil {
		return 0, err
	}
	// Without the mark, containerd's own memory has to do.
	if err := c.Marks.signals().Claim(id, signalMark{api.OverCRI, c.RuntimePID(), c.killAt(timeout)}); errors.Is(err, fs.ErrExist) {
		return c.awaitEnd(ctx, id, nil, timeout) // another process has just come first
	}
	c.notePath(name, api.OverCRI, why)
	return c.Runtime.StopContainer(ctx, id, timeout)
}

// open returns neither a process nor a reason if the direct path is off. containerd
// would pass the kubelet's signal on as the first, so that rules the path out wherever
// the kubelet may have sent one, or may yet.
func (c podRuntime) open(ctx context.Context, id string, timeout time.Duration) (pidfd.Process, error) {
	switch {
	case c.Processes == nil:
		return nil, nil
	case c.pod.Source != inventory.FromAPI && c.pod.Source != inventory.FromFile:
		return nil, errors.New("no API server shows that the kubelet is not stopping it")
	case c.pod.MayBeStopping():
		return nil, errors.New("the kubelet may have signalled it")
	case c.Journal.Now()+timeout > c.KubeletBackAt:
		return nil, errors.New("it may still run when the kubelet is back")
	default:
		return c.Processes.Open(ctx, id)
	}
}

// signal has sent nothing if it fails. The mark comes first, so a crash between the
// two system calls loses the signal, and none doubles it.
func (c podRuntime) signal(id string, process pidfd.Process, timeout time.Duration) error {
	if err := c.Marks.signals().Claim(id, signalMark{Path: api.Direct, KillAt: c.killAt(timeout)}); err != nil {
		return fmt.Errorf("cannot mark its signal: %w", err)
	}
	if err := process.Signal(); err != nil {
		return errors.Join(err, c.Marks.signals().Drop(id))
	}
	return nil
}

func (c podRuntime) killAt(timeout time.Duration) time.Duration {
	if !c.Resumable {
		return 0
	}
	return c.Marks.Uptime() + timeout
}

func (c podRuntime) notePath(name string, path api.SignalPath, whyCRI error) {
	signal := journal.Signal{Container: name, Path: path}
	if whyCRI != nil {
		signal.Why = whyCRI.Error()
	}
	c.Journal.Write(journal.SignalSent{Pod: c.pod.UID(), Signal: signal})
}

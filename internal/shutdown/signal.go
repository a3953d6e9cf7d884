package shutdown

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/node/pidfd"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/runtime"
)

// Processes reaches containers past the runtime. See [pidfd.Finder].
type Processes interface {
	Open(ctx context.Context, containerID string) (pidfd.Process, error)
}

// Stop signals a container by the quickest path that is sure, unless it has had its
// signal. Either way it is CRI that kills it at the deadline.
func (c containers) Stop(ctx context.Context, name string, timeout time.Duration) (int32, error) {
	id := c.pod.Running[name].ID
	if earlier, signalled := c.signalMarks().Get(id); signalled {
		c.notePath(name, earlier.Path, nil)
		return c.finish(ctx, id, earlier, timeout)
	}
	process, why := c.open(ctx, id, timeout)
	if process != nil {
		defer process.Close()
		if why = c.signal(id, process, c.killAt(timeout)); why == nil {
			c.notePath(name, report.Direct, nil)
			return c.awaitEnd(ctx, id, process, timeout)
		}
	}

	if err := c.Runtime.Await(ctx); err != nil {
		return 0, err
	}
	// Without the mark, containerd's own memory has to do.
	if err := c.signalMarks().Claim(id, signalMark{report.OverCRI, c.runtimePID(), c.killAt(timeout)}); errors.Is(err, fs.ErrExist) {
		return c.awaitEnd(ctx, id, nil, timeout) // another process has just come first
	}
	c.notePath(name, report.OverCRI, why)
	return c.Runtime.StopContainer(ctx, id, timeout)
}

func (c containers) killAt(timeout time.Duration) time.Duration {
	if !c.run.ofNode() {
		return 0
	}
	return c.uptime() + timeout
}

func (c containers) notePath(name string, path report.SignalPath, whyCRI error) {
	note := signalNote{Container: name, Path: path}
	if whyCRI != nil {
		note.Why = whyCRI.Error()
	}
	c.run.write(entry{Pod: c.pod.UID(), Signal: &note})
}

// open returns neither a process nor a reason if the direct path is off. containerd
// would pass the kubelet's signal on as the first, so that rules the path out wherever
// the kubelet may have sent one, or may yet.
func (c containers) open(ctx context.Context, id string, timeout time.Duration) (pidfd.Process, error) {
	switch {
	case c.Processes == nil:
		return nil, nil
	case c.pod.Source != inventory.FromAPI && c.pod.Source != inventory.FromFile:
		return nil, errors.New("no API server shows that the kubelet is not stopping it")
	case c.pod.MayBeStopping():
		return nil, errors.New("the kubelet may have signalled it")
	case c.run.request.Cause == report.Command && c.run.now()+timeout > c.run.request.Budget:
		return nil, errors.New("it may still run when the kubelet is back")
	default:
		return c.Processes.Open(ctx, id)
	}
}

// signal has sent nothing if it fails. The mark comes first, so a crash between the
// two system calls loses the signal, and none doubles it.
func (n *Node) signal(id string, process pidfd.Process, killAt time.Duration) error {
	if err := n.signalMarks().Claim(id, signalMark{Path: report.Direct, KillAt: killAt}); err != nil {
		return fmt.Errorf("cannot mark its signal: %w", err)
	}
	if err := process.Signal(); err != nil {
		return errors.Join(err, n.signalMarks().Drop(id))
	}
	return nil
}

// finish sees a stop through that was marked earlier. A call to the runtime may
// never have arrived, so it is made again, but only to one that would remember it.
func (n *Node) finish(ctx context.Context, id string, mark signalMark, timeout time.Duration) (int32, error) {
	due := time.Now().Add(timeout)
	if mark.Path != report.OverCRI {
		return n.awaitEnd(ctx, id, nil, timeout)
	}
	if err := n.Runtime.Await(ctx); err != nil {
		return 0, err
	}
	if mark.Runtime != 0 && mark.Runtime != n.runtimePID() {
		return n.awaitEnd(ctx, id, nil, time.Until(due))
	}
	return n.Runtime.StopContainer(ctx, id, timeout)
}

// awaitEnd sends no stop signal, and has the runtime kill the container after timeout.
func (n *Node) awaitEnd(ctx context.Context, id string, process pidfd.Process, timeout time.Duration) (int32, error) {
	grace, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if process != nil && process.Wait(grace) == nil {
		return runtime.ExitUnknown, nil // until the runtime has caught up
	}
	if code, err := n.Exits.Wait(grace, id); err == nil || ctx.Err() != nil {
		return code, err
	}
	return n.Runtime.StopContainer(ctx, id, 0)
}

package shutdown

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/winddown-dev/winddown/internal/direct"
	"github.com/winddown-dev/winddown/internal/inventory"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/state"
	"github.com/winddown-dev/winddown/runtime"
)

// Processes reaches containers past the runtime. See [direct.Finder].
type Processes interface {
	Open(ctx context.Context, containerID string) (direct.Process, error)
}

// signalled has the path by which each container's stop signal went. containerd
// keeps a signal from going twice only if it sent the first itself. The marks last
// for the boot, as a container may outlive the shutdown that signalled it.
func (n *Node) signalled() state.Marks {
	if n.RunDir == "" {
		return ""
	}
	return state.Marks(filepath.Join(n.RunDir, "signalled"))
}

// Stop signals a container by the quickest path that is sure, unless it has had its
// signal. Either way it is CRI that kills it at the deadline.
func (c containers) Stop(ctx context.Context, name string, timeout time.Duration) (int32, error) {
	id := c.pod.Running[name].ID
	process, why := c.open(ctx, id)
	if process != nil {
		defer process.Close()
	}
	path, why := c.signal(id, process, why)
	note := signalNote{Container: name, Path: path}
	if why != nil && path == report.OverCRI {
		note.Why = why.Error()
	}
	c.run.write(entry{Pod: c.pod.UID(), Signal: &note})
	if path == report.OverCRI {
		return c.Runtime.StopContainer(ctx, id, timeout)
	}

	grace, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if process != nil && process.Wait(grace) == nil {
		return runtime.ExitUnknown, nil // until the runtime has caught up
	}
	if code, err := c.Exits.Wait(grace, id); err == nil || ctx.Err() != nil {
		return code, err
	}
	return c.Runtime.StopContainer(ctx, id, 0)
}

// open returns neither a process nor a reason if the direct path is off.
func (c containers) open(ctx context.Context, id string) (direct.Process, error) {
	switch {
	case c.Processes == nil:
		return nil, nil
	case c.pod.Spec.DeletionTimestamp != nil:
		return nil, errors.New("the kubelet may have signalled it")
	case c.pod.Source != inventory.FromAPI && c.pod.Source != inventory.FromFile:
		return nil, errors.New("no API server shows that the kubelet is not stopping it")
	default:
		return c.Processes.Open(ctx, id)
	}
}

// signal sends the direct signal if it can, and returns the path that counts. The
// mark comes first: a crash between the two loses the signal, and never doubles it.
func (n *Node) signal(id string, process direct.Process, why error) (report.SignalPath, error) {
	marks, path := n.signalled(), report.OverCRI
	if process != nil {
		path = report.Direct
	}
	earlier, err := marks.Claim(id, string(path))
	switch {
	case earlier != "":
		return report.SignalPath(earlier), why
	case process == nil:
		return report.OverCRI, why
	case err != nil:
		return report.OverCRI, fmt.Errorf("cannot note its signal: %w", err)
	}
	if err := process.Signal(); err != nil {
		dropErr := marks.Drop(id)
		_, claimErr := marks.Claim(id, string(report.OverCRI))
		return report.OverCRI, errors.Join(err, dropErr, claimErr)
	}
	return report.Direct, nil
}

package podstop

import (
	"context"
	"fmt"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

// confirm returns nil once nothing runs in pod, whose graph has been walked. Two things
// prove that a container has ended: CRI's record, and the kernel's word on the first
// process of its PID namespace, which comes much sooner on a busy node.
func (s *Stopper) confirm(ctx context.Context, pod inventory.Pod) error {
	timeout := answerTimeout // a runtime that is frozen starts no container either
	for _, instance := range pod.Running {
		if !s.endedInKernel(instance.ID) {
			timeout = recordTimeout
		}
	}
	asking, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, sandbox := range pod.Sandboxes {
		running, err := s.Runtime.RunningIn(asking, sandbox)
		if err != nil && timeout == recordTimeout {
			return err
		}
		for _, c := range running {
			if !s.Journal.Container(c.ID).Ended {
				return fmt.Errorf("%w: %s", runtime.ErrRunning, c.Name)
			}
			if !s.endedInKernel(c.ID) && s.awaitRecord(ctx, c.ID, recordTimeout) != nil {
				return fmt.Errorf("the runtime has no record that container %q has ended", c.Name)
			}
		}
	}
	return nil
}

func (s *Stopper) endedInKernel(id string) bool {
	mark, _ := s.Marks.signals().Get(id)
	return mark.Path == api.Direct && s.Journal.Container(id).Ended
}

func (s *Stopper) awaitRecord(ctx context.Context, id string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.Exits.AwaitRecord(ctx, id)
}

// RecordExits adds to the journal the exit codes that the direct path does not see, and
// the containers that ended before their signal or while the agent was down.
func (s *Stopper) RecordExits(ctx context.Context, pod inventory.Pod) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for _, c := range s.Journal.Pod(pod.UID()).Containers {
		if c.ExitCode != nil && *c.ExitCode != runtime.ExitUnknown {
			continue
		}
		status, err := runtime.Status{ExitCode: runtime.ExitUnknown}, error(nil)
		id, known := pod.Latest[c.Name]
		if known {
			status, err = s.Runtime.Status(ctx, id)
		}
		switch {
		case err != nil || status.Running:
		case c.EndAt != nil:
			s.Journal.Write(journal.ExitRecorded{Pod: pod.UID(), Exit: journal.Exit{Container: c.Name, Code: status.ExitCode}})
		default:
			at := status.FinishedAt.Sub(s.Journal.At(0))
			if at < -recordTimeout || at > s.Journal.Now() { // it is unknown, or the clock has been set
				at = s.Journal.Now()
			}
			end := ordering.Event{Container: c.Name, Kind: ordering.Ended, ExitCode: status.ExitCode}
			s.Journal.WriteAt(max(0, at), journal.ContainerStep{Pod: pod.UID(), Event: end, ContainerID: id})
		}
	}
}

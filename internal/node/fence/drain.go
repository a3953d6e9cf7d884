package fence

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"go.uber.org/zap"
)

// drainer reads the output of a runtime whose parent is paused. k3s has
// containerd log into a pipe, and once that is full containerd blocks.
type drainer struct {
	pid     int
	pipes   []*os.File
	readers sync.WaitGroup
}

func (d *drainer) drain(pid int, log *zap.Logger) {
	if pid == d.pid {
		return
	}
	d.close()
	d.pid = pid
	for _, fd := range []int{syscall.Stdout, syscall.Stderr} {
		path := fmt.Sprintf("/proc/%d/fd/%d", pid, fd)
		if info, err := os.Stat(path); err == nil && info.Mode().Type() != fs.ModeNamedPipe {
			continue
		}
		pipe, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			log.Warn("cannot drain the runtime's log", zap.Error(err))
			continue
		}
		d.pipes = append(d.pipes, pipe)
		d.readers.Go(func() { _, _ = io.Copy(io.Discard, pipe) }) // ends with close
	}
}

func (d *drainer) close() {
	for _, pipe := range d.pipes {
		_ = pipe.Close()
	}
	d.readers.Wait()
	d.pipes = nil
}

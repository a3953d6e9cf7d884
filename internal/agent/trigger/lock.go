package trigger

import (
	"errors"
	"os"

	"github.com/winddown-dev/winddown/systemd"
)

const storedName = "inhibitor"

// Lock is a process's delay lock, which lasts from one reload to the next. The zero
// value holds none. One goroutine at a time may use it.
//
// systemd keeps a copy only during a shutdown, when logind gives a restarted agent
// no new lock. At any other time that copy would outlast an agent that cannot
// start, and delay a shutdown that nobody carries out.
type Lock struct {
	file   *os.File
	stored bool
}

// InheritLock returns the lock that an earlier process left with systemd, if any.
func InheritLock() *Lock {
	file := systemd.StoredFile(storedName)
	return &Lock{file: file, stored: file != nil}
}

// store has systemd keep a copy, or close the one that it has.
func (l *Lock) store(keep bool) (err error) {
	switch {
	case keep && !l.stored && l.file != nil:
		err = systemd.StoreFile(storedName, l.file)
		l.stored = err == nil
	case !keep && l.stored:
		err = systemd.DropFile(storedName)
		l.stored = err != nil
	}
	return err
}

// Release lets the system go down.
func (l *Lock) Release() error {
	err := l.store(false)
	if l.file != nil {
		err = errors.Join(err, l.file.Close())
	}
	l.file = nil
	return err
}

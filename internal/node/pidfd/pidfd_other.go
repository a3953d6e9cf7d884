//go:build !linux

package pidfd

import (
	"errors"

	"github.com/winddown-dev/winddown/runtime"
)

func sharesPIDs(int) error { return errors.ErrUnsupported }

func open(string, runtime.Task) (Process, error) { return nil, errors.ErrUnsupported }

package clock

import (
	"time"

	"golang.org/x/sys/unix"
)

// Uptime reads a clock that nobody sets, and that all processes of a boot share.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every kernel that Go runs on has it
	return time.Duration(now.Nano())
}

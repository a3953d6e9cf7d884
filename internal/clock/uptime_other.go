//go:build !linux

package clock

import "time"

// Uptime is 0 where there is no node to shut down.
func Uptime() time.Duration { return 0 }

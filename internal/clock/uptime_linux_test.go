package clock

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A journal of an earlier release has its times from /proc/uptime.
func TestUptimeIsTheClockOfProcUptime(t *testing.T) {
	before := Uptime()
	text, err := os.ReadFile("/proc/uptime")
	after := Uptime()
	require.NoError(t, err)
	var seconds float64
	_, err = fmt.Sscan(string(text), &seconds)
	require.NoError(t, err)
	const resolution = 10 * time.Millisecond
	assert.InDelta(t, (before+after).Seconds()/2, seconds, (after - before + 2*resolution).Seconds())
}

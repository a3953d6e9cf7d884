package roll

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWindowGoesByItsZonesClock(t *testing.T) {
	const layout = "Mon 2006-01-02 15:04"
	for _, tt := range []struct {
		window, zone, now, opening string
		open                       bool
	}{
		{"Sat,Sun 02:00-05:00", "Europe/Berlin", "Sat 2026-01-03 00:59", "Sat 2026-01-03 01:00", false},
		{"Sat, Sun 2:00-5:00", "Europe/Berlin", "Sat 2026-07-04 00:00", "Sat 2026-07-04 00:00", true},
		{"saturday 02:00-05:00", "Europe/Berlin", "Sat 2026-01-03 04:00", "Sat 2026-01-10 01:00", false},
		{"Fri-Mon 22:00-02:00", "UTC", "Tue 2026-01-06 01:00", "Mon 2026-01-05 22:00", true},
		{"Fri-Mon 22:00-02:00", "UTC", "Fri 2026-01-02 01:00", "Fri 2026-01-02 22:00", false},
		{"Mon 09:00-17:00", "Pacific/Auckland", "Sun 2026-01-04 21:00", "Sun 2026-01-04 20:00", true},
		{"00:00-00:00", "UTC", "Wed 2026-01-07 23:59", "Wed 2026-01-07 00:00", true},
		{"Sun 01:00-04:00", "Europe/Berlin", "Sun 2026-03-29 02:00", "Sat 2026-04-04 23:00", false}, // the clocks have gone forward
	} {
		spec, err := ParseWindow(tt.window, tt.zone)
		require.NoError(t, err)
		w, err := parseWindow(*spec)
		require.NoError(t, err)
		now, err := time.Parse(layout, tt.now)
		require.NoError(t, err)
		assert.Equal(t, tt.opening, w.opening(now).UTC().Format(layout), tt)
		assert.Equal(t, tt.open, w.isOpen(now), tt)
	}
}

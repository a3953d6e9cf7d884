package main

import (
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPackageVersion(t *testing.T) {
	// In the order that dpkg and rpm give them.
	for _, c := range []struct{ module, want string }{
		{"(devel)", "0.0.0~~0.devel"},
		{"v0.0.0-20260102030405-0123456789ab", "0.0.0~~20260102030405.0123456789ab"},
		{"v1.2.3-0.20260102030405-0123456789ab", "1.2.3~~0.20260102030405.0123456789ab"},
		{"v1.2.3-0.20260102030405-0123456789ab+dirty", "1.2.3~~0.20260102030405.0123456789ab+dirty"},
		{"v1.2.3-rc.1", "1.2.3~rc.1"},
		{"v1.2.3-rc.1+dirty", "1.2.3~rc.1+dirty"},
		{"v1.2.3-rc.1.0.20260102030405-0123456789ab", "1.2.3~rc.1.0.20260102030405.0123456789ab"},
		{"v1.2.3-rc.2", "1.2.3~rc.2"},
		{"v1.2.3", "1.2.3"},
		{"v1.2.3+dirty", "1.2.3+dirty"},
		{"v1.2.4-0.20260102030405-0123456789ab", "1.2.4~~0.20260102030405.0123456789ab"},
	} {
		s, err := stampOf(&debug.BuildInfo{Main: debug.Module{Version: c.module}})
		require.NoError(t, err)
		assert.Equal(t, c.want, s.packageVersion())
	}
}

func TestTheCommitDatesARelease(t *testing.T) {
	s, err := stampOf(&debug.BuildInfo{
		Main:     debug.Module{Version: "v1.2.3"},
		Settings: []debug.BuildSetting{{Key: "vcs.revision", Value: "abc"}, {Key: "vcs.time", Value: "2026-01-02T03:04:05Z"}},
	})
	require.NoError(t, err)
	assert.Equal(t, stamp{"v1.2.3", "abc", time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)}, s)
}

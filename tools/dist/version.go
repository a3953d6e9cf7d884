package main

import (
	"fmt"
	"runtime/debug"
	"strings"
	"time"
)

// stamp is what Go recorded in a binary about its source.
type stamp struct {
	// version is a module's: a tag or a pseudo-version, and perhaps "+dirty".
	version string
	commit  string
	// time dates every file, so that a commit always gives the same bytes.
	time time.Time
}

// unversioned stands for a source without Git. It sorts before any commit.
var unversioned = stamp{version: "v0.0.0-0.devel", time: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}

func stampOf(info *debug.BuildInfo) (s stamp, err error) {
	s = unversioned
	if strings.HasPrefix(info.Main.Version, "v") {
		s.version = info.Main.Version
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			s.commit = setting.Value
		case "vcs.time":
			if s.time, err = time.Parse(time.RFC3339, setting.Value); err != nil {
				return s, fmt.Errorf("read the commit's time: %w", err)
			}
		}
	}
	return s, nil
}

// packageVersion spells the version so that dpkg and rpm sort it as Go does. To
// both, a tilde means "before", and a hyphen would begin the package's revision.
func (s stamp) packageVersion() string {
	release, pre, isPre := strings.Cut(strings.TrimPrefix(s.version, "v"), "-")
	if !isPre {
		return release
	}
	// rpm puts digits after letters, and so the commits that lead to rc.1 after it.
	if pre[0] >= '0' && pre[0] <= '9' {
		pre = "~" + pre
	}
	return release + "~" + strings.ReplaceAll(pre, "-", ".")
}

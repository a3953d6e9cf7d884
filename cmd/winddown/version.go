package main

import (
	"cmp"
	"fmt"
	"io"
	goruntime "runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/render"
)

// build is what Go recorded about this binary. Only a build in a Git checkout
// has a commit.
type build struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Version    string `json:"version"`
	Commit     string `json:"commit,omitempty"`
	Dirty      bool   `json:"dirty"`
	GoVersion  string `json:"goVersion"`
	Platform   string `json:"platform"`
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Say which source this binary was built from",
		Args:  cobra.NoArgs,
	}
	out := outputFor(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if out.json() {
			return render.JSON(cmd.OutOrStdout(), thisBuild())
		}
		return thisBuild().print(cmd.OutOrStdout())
	}
	return cmd
}

func thisBuild() build {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	b := build{
		APIVersion: api.APIVersion, Kind: "Version", Version: cmp.Or(info.Main.Version, "(devel)"),
		GoVersion: goruntime.Version(), Platform: goruntime.GOOS + "/" + goruntime.GOARCH,
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.Commit = setting.Value
		case "vcs.modified":
			b.Dirty = setting.Value == "true"
		}
	}
	return b
}

func (b build) print(w io.Writer) error {
	commit := cmp.Or(b.Commit, "not recorded")
	if b.Dirty {
		commit += ", with uncommitted changes"
	}
	_, err := fmt.Fprintf(w, "winddown %s\ncommit:   %s\ngo:       %s\nplatform: %s\n", b.Version, commit, b.GoVersion, b.Platform)
	return err
}

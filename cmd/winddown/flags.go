package main

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/plan/manifest"
	"github.com/winddown-dev/winddown/internal/report"
)

// settingsFor gives cmd --config and the named settings, or all if none is named.
// They are filled in before cmd runs. fallback is read, if it exists, without --config.
func settingsFor(cmd *cobra.Command, fallback string, names ...string) *config.Settings {
	s := config.New()
	s.Bind(cmd.Flags(), names...)
	path := cmd.Flags().String("config", fallback, "a YAML file of settings and waves")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if *path == "" {
			return nil
		}
		err := s.Load(*path)
		if errors.Is(err, fs.ErrNotExist) && !cmd.Flags().Changed("config") {
			return nil
		}
		return err
	}
	return s
}

func clientOf(s *config.Settings) agent.Client {
	return agent.Client{Listen: s.Listen, RunDir: s.RunDir}
}

func inputFor(cmd *cobra.Command, usage string) *manifest.Input {
	in := &manifest.Input{}
	cmd.Flags().StringArrayVarP(&in.Paths, "filename", "f", nil, usage+`: a file, a directory, or "-" for stdin`)
	cmd.Flags().BoolVarP(&in.Recursive, "recursive", "R", false, "read the directories below a directory too")
	return in
}

// load refuses faults, as kubectl does: their plan would not be the one that
// the author is asking about.
func load(cmd *cobra.Command, in manifest.Input) (*manifest.Set, error) {
	in.Stdin = cmd.InOrStdin()
	set, err := manifest.Load(in)
	if err != nil {
		return nil, err
	}
	for _, warning := range set.Warnings {
		say(cmd, "warning: "+warning.Error())
	}
	return set, errors.Join(set.Faults...)
}

// failOnFor gives cmd --fail-on, and returns what ends it once its findings have
// been printed.
func failOnFor(cmd *cobra.Command) func(found []report.Finding, printErr error) error {
	failOn := string(report.Error)
	cmd.Flags().Var(config.Choice(&failOn, string(report.Error), string(report.Warning), "never"), "fail-on", "the least severe finding to exit 1 for")
	return func(found []report.Finding, printErr error) error {
		fails := func(f report.Finding) bool { return f.Severity == report.Error || failOn == string(report.Warning) }
		if printErr == nil && failOn != "never" && slices.ContainsFunc(found, fails) {
			return errResult
		}
		return printErr
	}
}

package main

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/reader"
)

// sourceFor gives cmd --config and the named settings, or all if none is named.
// defaultPath is read, if it exists, without --config.
func sourceFor(cmd *cobra.Command, defaultPath string, names ...string) func() config.Source {
	flags := config.New()
	flags.Bind(cmd.Flags(), names...)
	path := cmd.Flags().String("config", defaultPath, "a YAML file of settings and waves")
	return func() config.Source {
		return config.Source{Flags: flags, Path: *path, Required: cmd.Flags().Changed("config")}
	}
}

// settingsFor is sourceFor, with the settings filled in before cmd runs. A command
// that reads the node's own config only warns of a broken one, since it may be what
// recovers the node.
func settingsFor(cmd *cobra.Command, defaultPath string, names ...string) *config.Settings {
	source, settings := sourceFor(cmd, defaultPath, names...), config.New()
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		s, err := readOrLastValid(source())
		*settings = *s
		if err == nil || defaultPath == "" || errors.Is(err, fs.ErrNotExist) {
			return err
		}
		warn(cmd, err)
		return nil
	}
	return settings
}

// readOrLastValid returns settings even with an error.
func readOrLastValid(source config.Source) (*config.Settings, error) {
	s, invalid := source.Read()
	if invalid != nil {
		if last, err := source.LastValid(); err == nil {
			s = last
		}
	}
	return s, invalid
}

// bindCredentials gives a command the flags by which kubectl finds a cluster.
func bindCredentials(f *pflag.FlagSet, q *reader.Query) {
	f.StringVar(&q.Kubeconfig, "kubeconfig", "", "credentials for the cluster (default: found as kubectl finds them)")
	f.StringVar(&q.Context, "context", "", "the kubeconfig's context")
}

// refuseEmptyNode keeps an empty --node, as from a variable that is not set, from standing for all nodes.
func refuseEmptyNode(cmd *cobra.Command, names ...string) error {
	if cmd.Flags().Changed("node") && (len(names) == 0 || slices.Contains(names, "")) {
		return errors.New("--node needs a node's name")
	}
	return nil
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

// load refuses faults, as kubectl does: the pods would not stop as their author meant.
func load(cmd *cobra.Command, in manifest.Input) (*manifest.Set, error) {
	set, err := loadReadable(cmd, in)
	if err != nil {
		return nil, err
	}
	warn(cmd, set.Warnings...)
	return set, errors.Join(set.Faults...)
}

// loadReadable leaves what is broken in the Set's Faults. It returns at once on an
// interrupt, even while it waits for stdin.
func loadReadable(cmd *cobra.Command, in manifest.Input) (*manifest.Set, error) {
	in.Stdin = cmd.InOrStdin()
	var set *manifest.Set
	done := make(chan error, 1)
	go func() {
		var err error
		set, err = manifest.LoadContext(cmd.Context(), in)
		done <- err
	}()
	select {
	case err := <-done:
		return set, err
	case <-cmd.Context().Done():
		return &manifest.Set{}, cmd.Context().Err()
	}
}

// warn says each error that is not nil.
func warn(cmd *cobra.Command, errs ...error) {
	for _, err := range errs {
		if err != nil {
			say(cmd, "warning: "+err.Error())
		}
	}
}

// failOnFor gives cmd --fail-on, and returns what ends it once its findings have
// been printed.
func failOnFor(cmd *cobra.Command) func(found []api.Finding, printErr error) error {
	failOn := string(api.Error)
	cmd.Flags().Var(config.Choice(&failOn, string(api.Error), string(api.Warning), "never"), "fail-on", "the least severe finding to exit 1 for")
	return func(found []api.Finding, printErr error) error {
		fails := func(f api.Finding) bool { return f.Severity == api.Error || string(f.Severity) == failOn }
		if printErr == nil && failOn != "never" && slices.ContainsFunc(found, fails) {
			return errResult
		}
		return printErr
	}
}

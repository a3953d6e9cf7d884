package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/render"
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

// output is a command's -o.
type output struct {
	cmd    *cobra.Command
	format string
}

func outputFor(cmd *cobra.Command) *output {
	o := &output{cmd: cmd, format: "text"}
	cmd.Flags().VarP(config.Choice(&o.format, "text", "json"), "output", "o", "the output's format")
	return o
}

func (o *output) json() bool { return o.format == "json" }

func (o *output) print(doc report.Document) error {
	if o.json() {
		return render.JSON(o.cmd.OutOrStdout(), doc)
	}
	return render.Text(o.cmd.OutOrStdout(), doc)
}

// follow draws the reports that watch hands it, and ends the command by the last.
func (o *output) follow(watch func(each func(report.Document) error) error) error {
	out := o.cmd.OutOrStdout()
	live := render.NewLive(out, terminalRows(out))
	var last report.Document
	err := watch(func(doc report.Document) error {
		if last = doc; o.json() {
			return nil
		}
		return live.Update(doc)
	})
	switch {
	case err != nil:
		return err
	case o.json():
		err = render.JSON(out, last)
	default:
		err = live.Finish(last)
	}
	if s := last.Shutdown; err == nil && s != nil && s.Outcome == report.Aborted {
		failure := s.Steps[len(s.Steps)-1]
		return fmt.Errorf("nothing was stopped: %s", failure.Detail)
	}
	if err == nil && last.LeftRunning() > 0 {
		return errResult
	}
	return err
}

// terminalRows is 0 unless w is a terminal on which lines can be drawn again.
func terminalRows(w io.Writer) int {
	f, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0
	}
	columns, rows, err := term.GetSize(int(f.Fd()))
	if err != nil || columns < 80 {
		return 0
	}
	return rows
}

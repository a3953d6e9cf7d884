package main

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/doctor"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/render"
)

// output is a command's -o.
type output struct {
	cmd    *cobra.Command
	format string
	// quiet leaves the timelines out of text and JSON.
	quiet bool
	// detail is for the text of a plan.
	detail render.Detail
}

// outputFor offers text, JSON and the formats that are named.
func outputFor(cmd *cobra.Command, more ...string) *output {
	o := &output{cmd: cmd, format: "text"}
	cmd.Flags().VarP(config.Choice(&o.format, append([]string{"text", "json"}, more...)...), "output", "o", "the output's format")
	return o
}

func (o *output) json() bool { return o.format == "json" }

func rules() []api.Rule {
	return slices.Concat(findings.Rules(), doctor.Rules())
}

func (o *output) print(doc api.Document) error { return o.printAs(doc, render.Text) }

func (o *output) printPlan(doc api.Document) error { return o.printAs(doc, o.detail.Plan) }

func (o *output) printAs(doc api.Document, text func(io.Writer, api.Document) error) error {
	if o.quiet && o.json() {
		doc.Pods = []api.Pod{}
	}
	return write(o, doc, doc.Findings, text, func(w io.Writer) error { return render.HTML(w, doc.Findings, doc.Sizing, doc) })
}

func (o *output) printComparison(c api.Comparison) error {
	if o.quiet && o.json() {
		c.Plans = []api.Document{}
	}
	return write(o, c, c.Findings, o.detail.Comparison, func(w io.Writer) error { return render.HTML(w, c.Findings, c.Sizing, c.Plans...) })
}

func write[T any](o *output, doc T, found []api.Finding, text func(io.Writer, T) error, html func(io.Writer) error) error {
	switch w := o.cmd.OutOrStdout(); o.format {
	case "json":
		return render.JSON(w, doc)
	case "sarif":
		if len(found) > render.MostSARIFResults {
			say(o.cmd, fmt.Sprintf("warning: of %d findings, only the %d most severe are listed, as GitHub refuses more", len(found), render.MostSARIFResults))
		}
		return render.SARIF(w, rules(), found)
	case "html":
		return html(w)
	default:
		if o.quiet {
			return o.detail.Findings(w, found)
		}
		return text(w, doc)
	}
}

// follow draws the reports that watch hands it, and ends the command by the last.
func (o *output) follow(watch func(each func(api.Document) error) error) error {
	out := o.cmd.OutOrStdout()
	live := render.NewLive(out, terminalRows(out))
	var last api.Document
	err := watch(func(doc api.Document) error {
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
	if s := last.Shutdown; err == nil && s != nil && s.Outcome == api.Aborted {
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

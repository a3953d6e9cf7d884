package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/reader"
	"github.com/winddown-dev/winddown/internal/render"
	"github.com/winddown-dev/winddown/internal/shutdown"
)

type reportOptions struct {
	list     bool
	query    reader.Query
	settings *config.Settings
	out      *output
}

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report [NUMBER]",
		Short: "Show the last shutdown: planned beside actual",
		Long: `On a node, shows its last shutdown. The node keeps ten: --list numbers them, and
a NUMBER shows one.

With --node, shows that node's last shutdown from the API server, also while the
node is off. --all-nodes gives a row for each node, and is the default on a
machine that is no node.`,
		Args: cobra.MaximumNArgs(1),
	}
	o := reportOptions{settings: settingsFor(cmd, config.DefaultPath, "state-dir"), out: outputFor(cmd, "html")}
	f := cmd.Flags()
	f.BoolVar(&o.list, "list", false, "list the shutdowns that are kept")
	f.StringVar(&o.query.Node, "node", "", "show this node's last shutdown, from the API server")
	allNodes := f.BoolP("all-nodes", "A", false, "list the last shutdown of each node")
	f.StringVarP(&o.query.Selector, "selector", "l", "", "list the last shutdown of each node with these labels")
	bindCredentials(f, &o.query)
	for _, flag := range []string{"all-nodes", "selector"} {
		cmd.MarkFlagsMutuallyExclusive("node", flag)
	}

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmptyNode(cmd, o.query.Node); err != nil {
			return err
		}
		switch fromCluster := *allNodes || o.query != (reader.Query{}); {
		case len(args) > 0 && (fromCluster || o.list):
			return errors.New("a NUMBER picks one of this node's own reports, so it goes with neither --list nor a cluster")
		case fromCluster:
			return o.fromCluster(cmd.Context())
		case len(args) > 0 || f.Changed("state-dir") || keepsState(o.settings):
			return o.fromDisk(args)
		}
		if err := o.fromCluster(cmd.Context()); err != nil {
			return fmt.Errorf("no shutdown has been recorded in %s, and the cluster's cannot be listed: %w", o.settings.StateDir, err)
		}
		return nil
	}
	return cmd
}

// keepsState reports whether an agent has run on this machine, or is configured to.
func keepsState(s *config.Settings) bool {
	_, err := os.Stat(s.StateDir)
	return !errors.Is(err, fs.ErrNotExist) || s.StateDir != config.New().StateDir
}

func (o *reportOptions) fromDisk(args []string) error {
	kept := shutdown.Reports(o.settings.StateDir)
	if len(kept) == 0 {
		return fmt.Errorf("no shutdown has been recorded in %s: --all-nodes lists those of the cluster", o.settings.StateDir)
	}
	if o.list {
		items := make([]api.Listed, len(kept))
		for i, k := range kept {
			if items[i].Number = i + 1; k.Err != nil {
				items[i].Error = k.Err.Error()
			} else {
				items[i].Shutdown = new(k.Summary())
			}
		}
		return o.printList(items)
	}
	text := append(args, "1")[0]
	number, err := strconv.Atoi(text)
	if err != nil || number < 1 || number > len(kept) {
		return fmt.Errorf("there is no report %q: want a number from 1 to %d, as --list shows them, or --node for another node's", text, len(kept))
	} else if err := kept[number-1].Err; err != nil {
		return err
	}
	return o.out.print(kept[number-1].Document)
}

func (o *reportOptions) fromCluster(ctx context.Context) error {
	cluster, err := reader.New(o.query)
	if err != nil {
		return err
	}
	var nodes []nodeReport
	err = cluster.EachNode(ctx, func(node *corev1.Node) {
		nodes = append(nodes, nodeReport{node.Name, nodespec.IsReady(node), node.Annotations[api.ReportAnnotation]})
	})
	switch {
	case err != nil:
		return err
	case len(nodes) == 0:
		return check.ErrNoMatch
	case o.query.Node != "" && !o.list:
		return o.printExcerpt(nodes[0])
	}
	items := make([]api.Listed, len(nodes))
	for i, node := range nodes {
		items[i] = api.Listed{Node: node.Node, Ready: &node.Ready}
		if excerpt, err := api.ParseExcerpt(node.Text); err == nil {
			items[i].Shutdown = &excerpt.Summary
		} else if node.Text != "" {
			items[i].Error = fmt.Sprintf("annotation %s: %v", api.ReportAnnotation, err)
		}
	}
	slices.SortFunc(items, func(a, b api.Listed) int {
		none := &api.Summary{}
		return cmp.Or(cmp.Or(b.Shutdown, none).StartedAt.Compare(cmp.Or(a.Shutdown, none).StartedAt), cmp.Compare(a.Node, b.Node))
	})
	return o.printList(items)
}

// nodeReport is a Node's [api.ReportAnnotation]. Text is empty if it has none.
type nodeReport struct {
	Node  string
	Ready bool
	Text  string
}

func (o *reportOptions) printExcerpt(node nodeReport) error {
	if node.Text == "" {
		return fmt.Errorf("node %q has published no shutdown: only an agent in enforce mode does, once it has carried one out", node.Node)
	}
	var doc api.Document
	excerpt, err := api.ParseExcerpt(node.Text)
	if err == nil {
		doc, err = excerpt.Document()
	}
	if err != nil {
		return fmt.Errorf("annotation %s of node %q: %w", api.ReportAnnotation, node.Node, err)
	}
	if doc.Shutdown.Outcome == api.Unfinished {
		say(o.out.cmd, "the shutdown had not ended when the node last published it; its agent publishes the rest when it can")
	}
	if omitted := doc.Shutdown.Omitted.Pods; omitted > 0 {
		say(o.out.cmd, fmt.Sprintf(`the Node has no room for the %d pod(s) whose stop went best: "winddown report" on the node shows them`, omitted))
	}
	return o.out.print(doc)
}

func (o *reportOptions) printList(items []api.Listed) error {
	if o.out.format == "html" {
		return errors.New("-o html draws one report, and not a list: pick one with --node or its NUMBER")
	}
	return write(o.out, api.Shutdowns{APIVersion: api.APIVersion, Kind: api.KindShutdowns, Items: items}, nil, render.Shutdowns, nil)
}

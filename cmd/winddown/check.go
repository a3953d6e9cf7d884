package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/reader"
	"github.com/winddown-dev/winddown/internal/render"
)

type checkOptions struct {
	check.Query
	credentials reader.Query
	selector    string
	allNodes    bool
	settings    *config.Settings
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Say what a reboot would break",
		Long: `Says which pods would move and which would stay down, which Service would lose its
last endpoint, which disruption budget is in the way, who would be killed, and how
long it would take. It changes nothing. Where winddown is not installed, the verdict
is that of a reboot without it, unless you give --as-installed.

On a node it checks that node, and asks its agent if there is no kubeconfig.
Elsewhere it checks each node of the cluster on its own.
It exits 0 if nothing would break, 1 if something would, and 2 if it cannot tell.`,
		Args: cobra.NoArgs,
	}
	o, out, f := checkOptions{settings: settingsFor(cmd, config.DefaultPath, "bus-address")}, outputFor(cmd), cmd.Flags()
	f.StringSliceVar(&o.Names, "node", nil, "check this node; may be repeated")
	f.StringVarP(&o.selector, "selector", "l", "", "check the nodes with these labels")
	f.BoolVarP(&o.allNodes, "all-nodes", "A", false, "check each node, also when run on one")
	f.StringSliceVar(&o.Accept, "accept", nil, "leave out the finding with this `ID`; may be repeated")
	f.BoolVar(&o.AsInstalled, "as-installed", false, "judge as if each agent and the controller were there")
	bindCredentials(f, &o.credentials)
	cmd.MarkFlagsMutuallyExclusive("node", "all-nodes")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := refuseEmptyNode(cmd, o.Names...); err != nil {
			return err
		} else if o.Selector, err = labels.Parse(o.selector); err != nil {
			return fmt.Errorf("--selector: %w", err)
		} else if err := checkAccepted(o.Accept); err != nil {
			return err
		}
		debug.SetGCPercent(50) // most of the heap is packed objects, which the collector does not scan
		doc, err := o.run(cmd.Context())
		if err != nil {
			return fmt.Errorf("cannot tell whether a reboot is safe: %w", err)
		}
		return out.printCheck(doc)
	}
	return cmd
}

func checkAccepted(ids []string) error {
	if err := check.VerifyAccepted(ids); err != nil {
		return fmt.Errorf("--accept: %w", err)
	}
	return nil
}

// run prefers the user's own credentials. Without any, a node can only have its agent ask the controller.
func (o *checkOptions) run(ctx context.Context) (api.RebootCheck, error) {
	own := sync.OnceValue(func() kubelet.Identity { return ownNode(ctx, o.settings) })
	// A context may be another cluster's.
	if len(o.Names) == 0 && o.selector == "" && !o.allNodes && o.credentials.Context == "" && own().NodeName != "" {
		o.Names = []string{own().NodeName}
	}
	switch cluster, err := reader.New(o.credentials); {
	case err == nil:
		return check.Run(cluster.Snapshot(ctx), o.Query)
	case !errors.Is(err, reader.ErrNoKubeconfig):
		return api.RebootCheck{}, err
	case own().NodeName == "":
		return api.RebootCheck{}, fmt.Errorf("%w, or run this as root on a node", err)
	case !slices.Equal(o.Names, []string{own().NodeName}) || o.selector != "":
		return api.RebootCheck{}, fmt.Errorf("%w, since a node's own rights reach no other node", err)
	}
	doc, err := clientOf(o.settings).Check(ctx, agent.CheckRequest{OfCommand: o.AsInstalled})
	if err != nil {
		return doc, agentError{err}
	}
	doc.AsInstalled = o.AsInstalled
	return doc.Accepting(o.Accept), nil
}

// printCheck ends the command by the verdicts.
func (o *output) printCheck(doc api.RebootCheck) error {
	var verdict error
	if slices.ContainsFunc(doc.Nodes, func(n api.NodeCheck) bool { return !n.Safe }) {
		verdict = errResult
	}
	return cmp.Or(write(o, doc, nil, render.RebootCheck, nil), verdict)
}

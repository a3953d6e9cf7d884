package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/render"
)

var triggers = []api.Trigger{api.Delete, api.NodeShutdown, api.Winddown}

type planOptions struct {
	planInput
	trigger      string
	compare      bool
	gracePeriod  int64
	trafficDelay time.Duration
	deadline     time.Duration
	settings     *config.Settings
	filter       plan.Filter
	baseline     string
}

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan [-f FILE|DIR|-] [-k DIR] [--chart DIR]",
		Short: "Predict how pods will stop",
		Long:  "Predicts how pods will stop. Without -f, -k or --chart, it reads them from a cluster.",
		Example: `  winddown plan -f deployment.yaml
  winddown plan -R -f . --exclude testdata --baseline known.json --quiet
  winddown plan -k overlays/prod
  winddown plan --chart charts/web --values prod.yaml -o sarif
  winddown plan --node node-1 --compare -o html > node-1.html`,
		Args: cobra.NoArgs,
	}
	o, source := planOptions{trigger: string(api.Delete)}, sourceFor(cmd, "", "budget", "settle", "replace")
	o.bind(cmd)
	out, verdict := outputFor(cmd, "html", "sarif"), failOnFor(cmd)
	cmd.Flags().Var(config.Choice(&o.trigger, string(api.Delete), string(api.NodeShutdown), string(api.Winddown)), "trigger", "what stops the pods")
	cmd.Flags().BoolVar(&o.compare, "compare", false, "show all three triggers side by side")
	cmd.Flags().Int64Var(&o.gracePeriod, "grace-period", -1, "the delete request's grace period in seconds; ignored if negative")
	cmd.Flags().Var(config.Duration(&o.trafficDelay, 0), "traffic-delay", "how long load balancers go on sending to a withdrawn address")
	cmd.Flags().Var(config.Duration(&o.deadline, time.Second), "deadline", "how long the machine has left, as after a spot notice; implies --trigger winddown")
	cmd.Flags().StringSliceVar(&o.filter.Ignore, "ignore", nil, "the IDs of findings to leave out")
	cmd.Flags().StringVar(&o.baseline, "baseline", "", `leave out the findings in this file, which "plan --quiet -o json" has printed`)
	cmd.Flags().BoolVar(&out.detail.Timelines, "timelines", false, fmt.Sprintf("draw each pod's timeline, also for more than %d pods", render.FewPods))
	cmd.Flags().BoolVar(&out.detail.Notes, "notes", false, fmt.Sprintf("spell each note out, also for more than %d pods", render.FewPods))
	cmd.MarkFlagsMutuallyExclusive("timelines", "quiet")
	cmd.MarkFlagsMutuallyExclusive("trigger", "compare")
	cmd.MarkFlagsMutuallyExclusive("deadline", "compare")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		trigger := api.Trigger(o.trigger)
		if o.deadline > 0 {
			if cmd.Flags().Changed("trigger") && trigger != api.Winddown {
				return errors.New("--deadline applies to --trigger winddown only")
			}
			trigger = api.Winddown
		}
		if o.gracePeriod >= 0 && trigger != api.Delete {
			return errors.New("--grace-period applies to --trigger delete only")
		}
		err := o.readFilter()
		if err != nil {
			return err
		}
		if o.settings, err = source().Read(); err != nil {
			return err
		}
		w, err := o.read(cmd, trigger, o.compare)
		if err != nil {
			return err
		}
		if w.policy != "" && !cmd.Flags().Changed("config") {
			if o.settings, err = source().ReadText("annotation "+api.SettingsAnnotation, w.policy); err != nil {
				return err
			}
		}
		if o.compare || trigger != api.Delete {
			w.sizing = plan.Size(w.set.Specs(), w.version, w.kubelet, o.settings.Policy)
		}
		found, err := o.print(out, w, trigger)
		if err == nil {
			err = errors.Join(w.set.Faults...)
		}
		return verdict(found, err)
	}
	return cmd
}

// print returns the findings that it has printed.
func (o *planOptions) print(out *output, w whatIf, trigger api.Trigger) ([]api.Finding, error) {
	if out.quiet = o.quiet; len(w.set.Pods) <= render.FewPods {
		out.detail = render.Detail{Timelines: true, Notes: true}
	}
	if o.compare {
		c := o.comparison(w)
		c.Sizing, c.Input = w.sizing, w.set.Input
		c.Findings = o.filter.Apply(c.Findings, &c.Input)
		return c.Findings, out.printComparison(c)
	}
	doc := o.predict(w, trigger)
	doc.Sizing, doc.Input = w.sizing, w.set.Input
	doc.Findings = o.filter.Apply(doc.Findings, &doc.Input)
	return doc.Findings, out.printPlan(doc)
}

func (o *planOptions) predict(w whatIf, trigger api.Trigger) api.Document {
	setting := findings.Setting{Kubelet: w.kubelet, Version: w.version, TrafficDelay: o.trafficDelay}
	var scenario plan.Scenario
	switch pods := w.set.Specs(); {
	case trigger == api.NodeShutdown:
		scenario = plan.NodeShutdown(pods, w.version, w.kubelet)
	case trigger == api.Winddown:
		policy := o.settings.ShutdownPolicy().Within(o.deadline)
		var prepared []graph.Pod
		for _, scope := range w.set.Scopes() {
			prepared = append(prepared, findings.ForShutdown(scope, policy)...)
		}
		scenario = plan.Winddown(prepared, policy)
		setting.Settle, setting.Budget, setting.Hard = policy.Settle, policy.Budget, policy.Hard
		setting.EnoughBudgetSeconds = func() int64 { return w.sizing.BudgetSeconds }
	case o.gracePeriod >= 0:
		scenario = plan.Delete(pods, w.version, podspec.Seconds(o.gracePeriod))
	default:
		scenario = plan.Delete(pods, w.version)
	}
	var doc api.Document
	var wg sync.WaitGroup
	wg.Go(func() { doc = scenario.Predict() })
	found := w.check(scenario.BestCase(), setting)
	wg.Wait()
	doc.Findings = found
	for i, names := range w.learned {
		for j, c := range doc.Pods[i].Containers {
			doc.Pods[i].Containers[j].Learned = slices.Contains(names, c.Name)
		}
	}
	return doc
}

// comparison lists a finding once, in the words of the first trigger that has it.
func (o *planOptions) comparison(w whatIf) api.Comparison {
	c := api.Comparison{APIVersion: api.APIVersion, Kind: api.KindComparison, Findings: []api.Finding{}}
	type located struct {
		identity string
		api.Place
	}
	seenUnder := map[located]api.Trigger{}
	for _, trigger := range triggers {
		doc := o.predict(w, trigger)
		for _, f := range doc.Findings {
			if key := (located{f.Identity(), f.Places()[0]}); seenUnder[key] == "" || seenUnder[key] == trigger {
				f.Trigger = trigger
				seenUnder[key], c.Findings = trigger, append(c.Findings, f)
			}
		}
		doc.Findings = o.filter.Apply(doc.Findings, &doc.Input)
		c.Plans = append(c.Plans, doc)
	}
	return c
}

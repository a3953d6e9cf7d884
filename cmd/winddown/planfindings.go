package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/internal/yamldoc"
)

// check has every remedy, and the sizing, give the same config for the kubelet. That
// config shortens none of its periods, and is long enough for every pod.
func (w whatIf) check(bestCase api.Document, setting findings.Setting) []api.Finding {
	if bestCase.Trigger != api.NodeShutdown {
		return w.checkScopes(bestCase, setting)
	}
	advice := plan.SmallestPeriods(w.set.Specs(), w.version, w.kubelet)
	for i, group := range w.kubelet.OrDefault().Groups {
		advice.Groups[i].Period = max(advice.Groups[i].Period, group.Period)
	}
	setting.Advice = &advice
	w.checkScopes(bestCase, setting) // only to lengthen the advice
	found := w.checkScopes(bestCase, setting)
	if !w.kubelet.On() && w.kubeletKnown {
		found = slices.Insert(found, 0, findings.LeftToSystemdWith(advice, w.kubelet.File, plan.StopTimeout))
	}
	if text := advice.YAML(); slices.ContainsFunc(found, func(f api.Finding) bool { return strings.Contains(f.Remedy, text) }) {
		w.sizing.AdvisedSeconds, w.sizing.AdvisedConfig = int64(advice.Total().Seconds()), text
	}
	return found
}

// checkScopes keeps a Service or a disruption budget to the pods that it would be applied with.
func (w whatIf) checkScopes(bestCase api.Document, setting findings.Setting) (found []api.Finding) {
	for _, scope := range w.set.Scopes() {
		found = append(found, findings.Check(scope, bestCase, setting)...)
		bestCase.Pods = bestCase.Pods[len(scope.Pods):]
	}
	return found
}

func (o *planOptions) readFilter() (err error) {
	for _, id := range o.filter.Ignore {
		if !slices.ContainsFunc(rules(), func(r api.Rule) bool { return r.ID == id }) {
			return fmt.Errorf("--ignore: no finding has the ID %q", id)
		}
	}
	if o.baseline != "" {
		o.filter.Baseline, err = readBaseline(o.baseline)
	}
	return err
}

// readBaseline returns the findings of a plan or a comparison that was printed as JSON.
func readBaseline(path string) ([]api.Finding, error) {
	file, err := yamldoc.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--baseline: %w", err)
	}
	if len(file.Documents) != 1 || file.Documents[0].Get("findings") == nil {
		return nil, fmt.Errorf(`%s: not a baseline: write one with "winddown plan --quiet -o json"`, path)
	}
	known, _, err := yamldoc.Decode[[]api.Finding](file.Documents[0].Get("findings"))
	return known, err
}

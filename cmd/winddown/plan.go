package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/findings"
	"github.com/winddown-dev/winddown/internal/kubelet"
	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/plan"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/ordering"
)

type planOptions struct {
	trigger        string
	gracePeriod    int64
	kubeletConfig  string
	kubeletVersion string
	failOn         string
	settings       *config.Settings
}

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan -f FILE|DIR|-",
		Short: "Predict how pods will stop",
		Example: `  winddown plan -f deployment.yaml
  kubectl get pods -o yaml | winddown plan -f - --trigger winddown`,
		Args: cobra.NoArgs,
	}
	o := planOptions{trigger: string(report.Delete), failOn: "error", settings: settingsFor(cmd, "", "budget", "settle")}
	input, out := inputFor(cmd, "pods, workloads or lists"), outputFor(cmd)
	cmd.Flags().Var(config.Choice(&o.trigger, string(report.Delete), string(report.NodeShutdown), string(report.Winddown)), "trigger", "what stops the pods")
	cmd.Flags().Int64Var(&o.gracePeriod, "grace-period", -1, "the delete request's grace period in seconds; ignored if negative")
	cmd.Flags().StringVar(&o.kubeletConfig, "kubelet-config", "", "the KubeletConfiguration, for --trigger node-shutdown")
	cmd.Flags().StringVar(&o.kubeletVersion, "kubelet-version", "", "the kubelet to model, 1.28 or later (default: a current one)")
	cmd.Flags().Var(config.Choice(&o.failOn, "error", "warning", "never"), "fail-on", "the least severe finding to exit 1 for")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(input.Paths) == 0 {
			return errors.New("name the manifests to plan with -f")
		}
		set, err := load(cmd, *input)
		if err != nil {
			return err
		}
		scenario, err := o.scenario(cmd, set)
		if err != nil {
			return err
		}
		doc := scenario.Predict()
		doc.Findings = findings.Check(set.Pods, scenario.BestCase())
		if err := out.print(doc); err != nil {
			return err
		}
		if o.failOn != "never" && slices.ContainsFunc(doc.Findings, func(f report.Finding) bool { return f.Severity == report.Error || o.failOn == "warning" }) {
			return errResult
		}
		return nil
	}
	return cmd
}

func (o planOptions) scenario(cmd *cobra.Command, set *manifest.Set) (plan.Scenario, error) {
	version, err := parseKubeletVersion(o.kubeletVersion)
	if err != nil {
		return plan.Scenario{}, err
	}
	var request []time.Duration
	if o.gracePeriod >= 0 {
		request = append(request, podspec.Seconds(o.gracePeriod))
	}
	switch trigger := report.Trigger(o.trigger); {
	case trigger == report.Delete:
		return plan.Delete(set.Specs(), version, request...), nil
	case request != nil:
		return plan.Scenario{}, errors.New("--grace-period applies to --trigger delete only")
	case trigger == report.Winddown:
		return plan.Winddown(plan.Targets(set.Specs()), o.settings.Policy), nil
	case o.kubeletConfig == "":
		return plan.Scenario{}, errors.New("--trigger node-shutdown needs --kubelet-config")
	}

	kubeletConfig, err := kubelet.ReadConfig(o.kubeletConfig)
	if err != nil {
		return plan.Scenario{}, err
	}
	if len(kubeletConfig.Groups) == 0 {
		return plan.Scenario{}, fmt.Errorf("%s: graceful node shutdown is off, so the kubelet stops nothing: no hook runs, and systemd signals every container at once", o.kubeletConfig)
	}
	for _, p := range set.Pods {
		if p.Template && p.Spec.PriorityClassName != "" && p.Spec.Priority == nil {
			say(cmd, fmt.Sprintf("warning: %s:%d: PriorityClass %q is not in the input, so priority 0 is assumed", p.File, p.Line, p.Spec.PriorityClassName))
		}
	}
	return plan.NodeShutdown(set.Specs(), version, kubeletConfig), nil
}

var kubeletVersion = regexp.MustCompile(`^v?1\.(\d{1,3})(?:$|[.+-])`)

func parseKubeletVersion(text string) (ordering.KubeletVersion, error) {
	if text == "" {
		return 0, nil
	}
	if m := kubeletVersion.FindStringSubmatch(text); m != nil {
		if minor, _ := strconv.Atoi(m[1]); ordering.KubeletVersion(minor) >= ordering.OldestKubelet {
			return ordering.KubeletVersion(minor), nil
		}
	}
	return 0, fmt.Errorf("--kubelet-version %q: want 1.%d or later", text, ordering.OldestKubelet)
}

package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/yamldoc"
)

// checkTimeout bounds the check of one prerequisite.
const checkTimeout = 5 * time.Second

// pluginAllowance is added for the credentials, which may come from a slow plugin.
const pluginAllowance = 20 * time.Second

var (
	configInvalid = api.Rule{
		ID: "config-invalid", Severity: api.Error,
		Summary: "winddown cannot use its settings.",
		Detail:  "The agent goes on with the last settings that were valid. If it has never had valid settings, it does not start.",
	}
	runtimeUnreachable = api.Rule{
		ID: "runtime-unreachable", Severity: api.Error,
		Summary: "The container runtime does not answer winddown.",
		Detail:  "winddown needs the runtime to list containers, run exec hooks and confirm exits.",
	}
	credentialsFail = api.Rule{
		ID: "credentials-fail", Severity: api.Error,
		Summary: "winddown cannot act for this node in the API server.",
		Detail:  "The API server does not answer, or refuses the credentials for this node's name. Pods would still stop in order, but the node would not be cordoned, and no traffic would be withdrawn first.",
	}
	noController = api.Rule{
		ID: "no-controller", Severity: api.Warning,
		Summary: "winddown's controller does not answer this node's agent.",
		Detail:  "The agent then stops the node's pods as a drain would. No replacement is ready first, nodes do not take turns, and `winddown reboot` refuses to run.",
	}
	fenceFails = api.Rule{
		ID: "fence-fails", Severity: api.Error,
		Summary: "winddown could not pause the kubelet and bring it back.",
		Detail:  "A running kubelet would restart whatever winddown stops, so winddown stops no pod unless it can pause the kubelet first.",
	}
)

// checkPrerequisites tries what a shutdown by winddown depends on.
func (f *facts) checkPrerequisites(ctx context.Context, live *Live) {
	for _, p := range []struct {
		name, passed string
		check        func(context.Context) error
		rule         api.Rule
		remedy       string
	}{
		{"runtime", "answers", live.Runtime, runtimeUnreachable, "Start the runtime, or set runtime-endpoint to its socket. To try it:\ncrictl version"},
		{"credentials", "work for this node", live.Credentials, credentialsFail, "Check the settings kubeconfig and node-name, and the agent's log:\njournalctl -u winddown"},
		{"fence", "the kubelet can be paused and restarted", live.Fence, fenceFails, "Make sure that systemd may restart the kubelet's service. If that was not found, set kubelet-unit, and run:\nsystemctl reload winddown"},
	} {
		if p.check == nil {
			f.prerequisites = append(f.prerequisites, api.Check{Name: p.name, Skipped: true, Detail: "it takes root, and a runtime"})
			continue
		}
		timeout := checkTimeout
		if p.rule.ID == credentialsFail.ID {
			timeout += pluginAllowance
		}
		checkCtx, cancel := context.WithTimeout(ctx, timeout)
		check := api.Check{Name: p.name, Detail: p.passed}
		if err := p.check(checkCtx); err != nil {
			check.Detail = "failed"
			f.unmet = append(f.unmet, p.rule.Finding(fmt.Sprintf("%s The check says: %v.", p.rule.Summary, err), p.remedy))
		}
		cancel()
		f.prerequisites = append(f.prerequisites, check)
	}
	if live.Controller != nil && f.agentRuns && len(f.unmet) == 0 {
		check := api.Check{Name: "controller", Detail: "answers"}
		if err := live.Controller(ctx); err != nil {
			check.Detail = "failed"
			f.advice = append(f.advice, noController.Finding(fmt.Sprintf("%s The check says: %v.", noController.Summary, err),
				"From a workstation, read the controller's log or install it:\nkubectl -n kube-system logs deployment/winddown-controller\n"+api.InstallController))
		}
		f.prerequisites = append(f.prerequisites, check)
	}
}

func (f *facts) configFinding() api.Finding {
	message := fmt.Sprintf("winddown cannot use its settings: %v.", f.configErr)
	if f.agentRuns {
		message += " The agent runs on the last valid ones."
	}
	finding := configInvalid.Finding(message, "Correct that, and apply it:\nsystemctl reload-or-restart winddown")
	if at, ok := errors.AsType[*yamldoc.Error](f.configErr); ok {
		finding.File, finding.Line = at.File, at.Line
	}
	return finding
}

package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
)

var (
	inhibitDelayTooLow = api.Rule{
		ID: "inhibit-delay-too-low", Severity: api.Error,
		Summary: "logind allows less delay than the shutdown needs.",
		Detail:  "The kubelet raises InhibitDelayMaxSec with a drop-in of its own, 99-kubelet.conf. If a drop-in with a later name sets a lower limit, the kubelet takes no lock at all, and graceful node shutdown is off. The finding names the file whose limit applies. winddown's agent also raises the limit. If the agent cannot do so, the low limit shortens winddown's budget.",
	}
	noLogind = api.Rule{
		ID: "no-logind", Severity: api.Error,
		Summary: "The node has no systemd-logind.",
		Detail:  "Only logind can delay a shutdown. Without logind, the kubelet accepts its settings for graceful node shutdown, but they have no effect.",
	}
	inhibitorMissing = api.Rule{
		ID: "inhibitor-missing", Severity: api.Error,
		Summary: "The kubelet or winddown should hold logind's delay lock, and does not.",
		Detail:  "The system waits at shutdown only for programs that hold this lock. The kubelet asks for the lock once, when it starts. If that fails, it writes a line to its log and runs on without graceful node shutdown.",
	}
	twoEnforcers = api.Rule{
		ID: "two-enforcers", Severity: api.Warning,
		Summary: "Both the kubelet and winddown are set to stop the pods.",
		Detail:  "If both stopped the pods, every hook would run twice. winddown therefore only observes for as long as the kubelet holds logind's lock. The kubelet leaves each pod listed as ready until its containers have exited.",
	}
	kubeletPaused = api.Rule{
		ID: "kubelet-paused", Severity: api.Error,
		Summary: "The kubelet's process is stopped.",
		Detail:  "A paused kubelet starts no pod and reports no status. winddown pauses the kubelet during a shutdown, and keeps it paused for a time after \"stop --all\".",
	}
)

const kubeletDropIn = "99-kubelet.conf"

func (f *facts) diagnose() api.Diagnosis {
	d := api.Diagnosis{APIVersion: api.APIVersion, Kind: api.KindDiagnosis, Findings: []api.Finding{}, Checks: f.checks()}
	kubeletOn := (f.kubelet.On() && !f.replaced()) || f.holds("kubelet") // its config may be out of sight
	kubeletFaults, winddownFaults := f.kubeletFaults(), f.winddownFaults()
	switch {
	case f.live && f.holds("kubelet"), !f.live && kubeletOn && f.noLogind == "" && len(kubeletFaults) == 0:
		d.Enforcer, d.Summary = "kubelet", "Yes: the kubelet will shut this node down gracefully."
	case f.winddownCovers():
		d.Enforcer, d.Summary = "winddown", "Yes: winddown will shut this node down gracefully."
	}
	if d.Enforcer == "kubelet" && f.process.Paused {
		d.Enforcer = ""
	}
	if d.Graceful = d.Enforcer != ""; !d.Graceful {
		d.Summary = "No: this node will not shut down gracefully."
	}

	if !kubeletOn && !f.agent.enforces() {
		d.Findings = append(d.Findings, findings.LeftToSystemd(f.kubelet.File, f.stopTimeout))
	}
	if f.noLogind != "" {
		d.Findings = append(d.Findings, noLogind.Finding(fmt.Sprintf("Nothing can delay a shutdown, as %s.", f.noLogind),
			"Install systemd-logind and D-Bus, and run:\nsystemctl unmask systemd-logind\nsystemctl start systemd-logind"))
	} else if d.Findings = append(d.Findings, kubeletFaults...); d.Enforcer != "kubelet" {
		d.Findings = append(d.Findings, winddownFaults...)
	}
	if kubeletOn && f.agent.enforces() {
		d.Findings = append(d.Findings, f.twoEnforcersFinding())
	}
	if d.Enforcer == "kubelet" && f.kubelet.On() && f.kubelet.Groups[f.kubelet.GroupOf(0)].Period == 0 {
		d.Findings = append(d.Findings, f.zeroPeriodFinding())
	}
	if d.Findings = append(d.Findings, slices.Concat(f.unmet, f.advice)...); f.configErr != nil {
		d.Findings = append(d.Findings, f.configFinding())
	}
	if f.process.Paused {
		d.Findings = append(d.Findings, f.pausedFinding())
	}
	return d
}

func (f *facts) holds(who string) bool { return slices.Contains(f.holders, who) }

func (f *facts) winddownCovers() bool {
	if !f.live { // the agent raises the limit once it runs
		return f.agent.enforces() && f.configErr == nil && (f.noLogind == "" || f.orderedUnitRuns)
	}
	byLogind := f.noLogind == "" && f.limit >= config.LeastLimit && f.holds("winddown")
	return f.agent.enforces() && f.agentRuns && len(f.unmet) == 0 && (byLogind || f.orderedUnitRuns)
}

func (f *facts) kubeletFaults() []api.Finding {
	needed := f.kubelet.Total()
	if needed == 0 || f.holds("kubelet") || f.replaced() {
		return nil
	}
	// A kubelet that is starting overrides every file up to its own.
	outranked := len(f.limits) > 0 && isDropIn(f.limits[len(f.limits)-1].File) && filepath.Base(f.limits[len(f.limits)-1].File) > kubeletDropIn
	switch {
	case f.limit < needed && (outranked || f.masked("logind.conf.d/"+kubeletDropIn) || f.process.PID != 0):
		return []api.Finding{f.tooLow(needed, f.kubeletUnit, fmt.Sprintf(
			"The kubelet needs %s. It takes no lock with less, so graceful node shutdown is off, and not just shorter.", seconds(needed)))}
	case f.live:
		return []api.Finding{inhibitorMissing.Finding("The kubelet is set to shut the node down gracefully, but holds no lock.",
			fmt.Sprintf("Restart it, and see what it logs:\nsystemctl restart %s\njournalctl -u %[1]s -g shutdown", f.kubeletUnit))}
	default:
		return nil
	}
}

func (f *facts) winddownFaults() (found []api.Finding) {
	if !f.agent.enforces() || !f.live {
		return nil
	}
	if !f.agent.ShuttingDown && (!f.agentRuns || !f.holds("winddown")) {
		found = append(found, inhibitorMissing.Finding("winddown is set to enforce, but is not running or holds no lock.",
			"Restart it, and see what it says:\nsystemctl restart winddown\nsystemctl status winddown"))
	}
	if !f.agentRuns { // it raises the limit when it starts
		return found
	}
	needed := max(config.LeastLimit, f.agent.Budget+time.Second)
	if f.limit < config.LeastLimit {
		found = append(found, f.tooLow(needed, "", fmt.Sprintf("With less than %s, winddown leaves the work to %s.", seconds(config.LeastLimit), orderedUnit)))
	} else if f.limit < needed {
		found = append(found, f.tooLow(needed, "", fmt.Sprintf("That cuts winddown's budget of %s short.", seconds(f.agent.Budget))))
	}
	return found
}

func isDropIn(file string) bool { return strings.HasSuffix(filepath.Dir(file), ".d") }

// tooLow offers a drop-in whose name sorts after the winner's, and is none of
// winddown's own. It allows enough for winddown too, which then adds no file.
func (f *facts) tooLow(needed time.Duration, restart, consequence string) api.Finding {
	finding := inhibitDelayTooLow.Finding(fmt.Sprintf("logind allows a delay of %s. %s", seconds(f.limit), consequence), "")
	name, prose := "zz-inhibit-delay.conf", "Add a drop-in that wins"
	if len(f.limits) > 0 {
		winner := f.limits[len(f.limits)-1]
		finding.File, finding.Line = filepath.Join(f.root, winner.File), winner.Line
		for isDropIn(winner.File) && name < filepath.Base(winner.File) && len(name) < 64 {
			name = "z" + name
		}
		if winner.Value >= needed {
			prose = "logind has not read this file yet. Have it do so"
			name = ""
		} else if !strings.HasPrefix(winner.File, "/etc/") {
			prose += " (or mask this one, with a link of its name in /etc to /dev/null)"
		}
	}
	commands := []string{prose + ":"}
	if name != "" {
		commands = append(commands, "mkdir -p /etc/systemd/logind.conf.d",
			fmt.Sprintf(`printf '[Login]\nInhibitDelayMaxSec=%.0f\n' \`, (max(needed, f.agent.Budget)+config.LimitMargin).Seconds()), "  > /etc/systemd/logind.conf.d/"+name)
	}
	commands = append(commands, "systemctl kill --signal=HUP systemd-logind")
	if restart != "" {
		commands = append(commands, "systemctl restart "+restart)
	}
	finding.Remedy = strings.Join(commands, "\n")
	return finding
}

func (f *facts) twoEnforcersFinding() api.Finding {
	message := "winddown is set to enforce, but only observes whenever the kubelet's graceful node shutdown is working."
	remedy := "Have winddown take over, with this setting:\nkubelet-shutdown: replace"
	if f.agent.ReplacesKubelet {
		message = fmt.Sprintf("winddown is set to take over from the kubelet, and has not: %s.", strings.ReplaceAll(cmp.Or(f.agent.Uncovered, "it has yet to try"), "\n", "; "))
		remedy = "Set this in the kubelet's config, and restart it:\nshutdownGracePeriod: 0s\nshutdownGracePeriodCriticalPods: 0s\nshutdownGracePeriodByPodPriority: []"
	}
	finding := twoEnforcers.Finding(message, remedy)
	finding.File = f.kubelet.File
	return finding
}

func (f *facts) zeroPeriodFinding() api.Finding {
	fixed := f.kubelet
	fixed.Groups = slices.Clone(fixed.Groups)
	fixed.Groups[fixed.GroupOf(0)].Period = kubelet.Config{}.OrDefault().Groups[0].Period
	finding := findings.GraceCutByNode.Finding("Ordinary pods have a period of 0s: they get 1s, and are not waited for.", "Set in the kubelet's config:\n"+fixed.YAML())
	finding.File = f.kubelet.File
	return finding
}

func (f *facts) pausedFinding() api.Finding {
	if f.agent.ShuttingDown {
		held := kubeletPaused.Finding(fmt.Sprintf("winddown has paused the kubelet (process %d) for a shutdown.", f.process.PID), "To cancel that:\nwinddown resume")
		held.Severity = api.Warning
		return held
	}
	return kubeletPaused.Finding(fmt.Sprintf("The kubelet (process %d) is paused, and no agent is shutting the node down.", f.process.PID),
		fmt.Sprintf("Restart it. Do not send it SIGCONT, as its caches are stale:\nsystemctl kill --signal=KILL %s\nsystemctl restart %[1]s", f.kubeletUnit))
}

func (f *facts) checks() []api.Check {
	periods := "graceful node shutdown is off"
	if f.kubelet.On() {
		periods = fmt.Sprintf("graceful node shutdown is set to %s. It acts only on shutdowns that logind announces, and withdraws no traffic first", seconds(f.kubelet.Total()))
	}
	if f.kubelet.On() && f.replaced() {
		periods = "graceful node shutdown is configured, and is off while winddown runs"
	}
	periods += " (" + cmp.Or(f.kubelet.File, "no config was found") + ")"

	winddown := "does not enforce"
	if f.agent.enforces() {
		winddown = "is set to enforce"
	}
	if f.agent.enforces() && f.agent.Budget > 0 {
		winddown += ", with a budget of " + seconds(f.agent.Budget)
	}

	logind := "allows a delay of " + seconds(f.limit)
	if n := len(f.limits); n > 0 && f.limits[n-1].Value == f.limit {
		logind += fmt.Sprintf(" (%s:%d)", filepath.Join(f.root, f.limits[n-1].File), f.limits[n-1].Line)
	}
	locks := api.Check{Name: "locks", Detail: cmp.Or(strings.Join(slices.Sorted(slices.Values(f.holders)), ", "), "none")}
	if !f.live {
		locks.Skipped, locks.Detail = true, "only files were read"
	}
	return append([]api.Check{{Name: "kubelet", Detail: periods}, {Name: "winddown", Detail: winddown}, {Name: "logind", Detail: cmp.Or(f.noLogind, logind)}, locks}, f.prerequisites...)
}

func seconds(d time.Duration) string {
	if d > 365*24*time.Hour {
		return "any length"
	}
	return api.SecondsOf(d).String()
}

// Package doctor says whether a node will shut down gracefully.
//
// It touches the node's config files, /proc, logind, the runtime and the API server,
// and only reads them.
package doctor

import (
	"context"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/systemd"
)

// Node is a running node, or the files of one.
type Node struct {
	// Root is "/" for this node.
	Root string
	// KubeletConfig, if set, is read in place of the one that would be found.
	KubeletConfig string
	// Live is nil for a tree of files.
	Live *Live
}

// Live is the ways to ask a running node.
type Live struct {
	Logind     func(context.Context) (*systemd.Logind, error)
	UnitActive func(ctx context.Context, unit string) (bool, error)
	Agent      func(context.Context) (Agent, error)
	// Kubelet finds the running kubelet, and KubeletUnit is the service that the settings
	// name for it.
	Kubelet     func(context.Context) (kubelet.Process, error)
	KubeletUnit string
	// ConfigErr is what is wrong with winddown's config file.
	ConfigErr error
	// These say why a shutdown could not rely on each. One that is nil is not checked.
	Runtime, Credentials, Fence func(context.Context) error
	// Controller says why none answers the agent. If it is nil, that is not checked.
	Controller func(context.Context) error
	// Pods is nil to leave them unexamined.
	Pods func(context.Context) (Pods, error)
}

// Agent is what a running agent says of itself.
type Agent struct {
	Mode         string        `json:"mode"`
	Budget       time.Duration `json:"budget"`
	ShuttingDown bool          `json:"shuttingDown"`
	// ReplacesKubelet means that it is set to take over from the kubelet's own shutdown.
	// Uncovered then says why it has not.
	ReplacesKubelet bool   `json:"replacesKubelet,omitempty"`
	Uncovered       string `json:"uncovered,omitempty"`
	// Refused is why the agent runs on the last valid settings, if it does.
	Refused string `json:"refused,omitempty"`
}

func (a Agent) enforces() bool { return a.Mode == config.Enforce }

// Examine fails only for a file that is there and cannot be read.
func Examine(ctx context.Context, node Node) (api.Diagnosis, error) {
	f, err := gather(ctx, node)
	if err != nil {
		return api.Diagnosis{}, err
	}
	d := f.diagnose()
	switch {
	case node.Live == nil:
		d.Checks = append(d.Checks, api.Check{Name: "pods", Skipped: true, Detail: "only files were read"})
	case node.Live.Pods != nil:
		check, found := f.examinePods(ctx, node.Live.Pods, d.Enforcer)
		d.Checks, d.Findings = append(d.Checks, check), append(d.Findings, found...)
	}
	d.Findings = append(d.Findings, f.staticPodFindings()...)
	for i := range d.Findings {
		if d.Graceful { // so that a Yes exits 0
			d.Findings[i].Severity = api.Warning
		}
	}
	return d, nil
}

// NodeRules describes what Examine can find in a node, as opposed to its pods.
var NodeRules = []api.Rule{
	findings.NoGracefulShutdown, inhibitDelayTooLow, noLogind, inhibitorMissing, twoEnforcers, kubeletPaused,
	configInvalid, runtimeUnreachable, credentialsFail, fenceFails, noController,
}

// Rules describes what only Examine can find.
func Rules() []api.Rule {
	return slices.Concat(NodeRules, []api.Rule{staleReadyAddress})
}

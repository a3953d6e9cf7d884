package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/winddown-dev/winddown/internal/config"
)

var errKubeletEnforces = errors.New("the kubelet's own graceful node shutdown is on, and both would run every hook: winddown only observes")

// mayEnforce says why the agent only observes, if it does.
func (a *Agent) mayEnforce(ctx context.Context) error {
	switch {
	case a.settings.Mode != config.Enforce:
		return errors.New("the agent only observes: start it with --mode enforce")
	case a.manager.Current() == nil && a.kubeletEnforces(ctx):
		return errKubeletEnforces
	default:
		return nil
	}
}

// mayShutDown is mayEnforce for a system that is going down. The kubelet may
// have dropped its lock by then, so what was seen before counts too.
func (a *Agent) mayShutDown(ctx context.Context) error {
	if a.inhibitor != nil && a.inhibitor.observeOnly.Load() {
		return errKubeletEnforces
	}
	return a.mayEnforce(ctx)
}

// kubeletEnforces goes by the kubelet's lock, and not by its config: a kubelet
// that got no lock does nothing, and logind gives none out during a shutdown.
func (a *Agent) kubeletEnforces(ctx context.Context) bool {
	if a.host.Logind == nil {
		return false
	}
	logind, err := a.host.Logind(ctx)
	if err != nil {
		return false // without logind the kubelet does nothing
	}
	defer logind.Close()
	holders, _ := logind.Holders(ctx)
	return slices.Contains(holders, kubeletHolder)
}

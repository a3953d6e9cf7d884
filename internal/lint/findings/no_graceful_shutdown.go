package findings

import (
	"fmt"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
)

// NoGracefulShutdown is about a node, and so not one of Check's.
var NoGracefulShutdown = api.Rule{
	ID: "no-graceful-shutdown", Severity: api.Error,
	Summary: "Nothing stops the node's pods in order when it shuts down.",
	Detail:  "The kubelet's graceful node shutdown is off unless it is configured. Containers are then left to systemd, which knows nothing of hooks, sidecars or grace periods.",
}

// LeftToSystemd is that finding, for a kubelet's config file if one is known.
func LeftToSystemd(file string, stopTimeout time.Duration) api.Finding {
	return LeftToSystemdWith(kubelet.Config{}.OrDefault(), file, stopTimeout)
}

// LeftToSystemdWith is LeftToSystemd with advice as the config to set.
func LeftToSystemdWith(advice kubelet.Config, file string, stopTimeout time.Duration) api.Finding {
	f := NoGracefulShutdown.Finding(
		fmt.Sprintf("The kubelet's graceful node shutdown is off. No preStop hook runs: systemd signals every container at once, and kills what is left after %s.", api.SecondsOf(stopTimeout)),
		remedy("Run winddown in enforce mode, or set in the kubelet's config:", advice.YAML()))
	if file != "" {
		f.File, f.Line = file, 1
	}
	return f
}

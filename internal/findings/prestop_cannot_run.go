package findings

import (
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
)

func preStopCannotRun(s subject) (found []report.Finding) {
	for c := range podspec.Containers(s.spec) {
		if obstacle := podspec.HookObstacle(s.spec, c); obstacle != "" {
			found = append(found, report.Finding{
				ID: "prestop-cannot-run", Severity: report.Error, Container: c.Name,
				Message: "The preStop hook fails at once: " + obstacle + ".",
				Remedy:  "Use exec, sleep, or an httpGet with a declared port and, on the host network, a host.",
			})
		}
	}
	return found
}

package findings

import (
	"fmt"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
)

func staticPodPriority(s subject) []report.Finding {
	// A bare Pod's manifest does not say whether it will be run as a static
	// pod, so it is suspected only where priority makes a difference.
	suspect := podspec.IsStatic(s.spec) || (!s.template && s.trigger == report.NodeShutdown)
	if !suspect || s.spec.Spec.PriorityClassName == "" || s.spec.Spec.Priority != nil {
		return nil
	}
	return []report.Finding{{
		ID: "static-pod-priority", Severity: report.Warning,
		Message: fmt.Sprintf("As a static pod it has priority 0, whatever its class %q says, so the kubelet stops it with the ordinary pods.", s.spec.Spec.PriorityClassName),
		Remedy:  "Set spec.priority to the value of the class.",
	}}
}

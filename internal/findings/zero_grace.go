package findings

import (
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
)

func zeroGrace(s subject) []report.Finding {
	if podspec.Grace(s.spec) != 0 {
		return nil
	}
	f := report.Finding{
		ID: "zero-grace", Severity: report.Warning,
		Message: "With a grace period of 0, a delete removes the pod object while its containers still run.",
		Remedy:  "Set terminationGracePeriodSeconds to 1 or more.",
	}
	if podspec.Owner(s.spec) == "StatefulSet" {
		f.Severity = report.Error
		f.Message += " Its replacement can start beside it, with the same identity."
	}
	return []report.Finding{f}
}

package findings

import (
	"fmt"

	"github.com/winddown-dev/winddown/internal/api"
)

var stopOrderCycle = rule{api.Rule{
	ID: "stop-order-cycle", Severity: api.Error,
	Summary: "The annotations stop-after and stop-before contradict each other.",
	Detail:  "The annotations can also contradict the rule that a storage server stops after the pods with volumes. winddown then ignores the annotations between the pods of the cycle, and follows all others.",
}, func(s subject) []finding {
	for _, key := range []string{api.StopAfterAnnotation, api.StopBeforeAnnotation} {
		if _, ok := s.spec.Annotations[key]; ok && len(s.plan.Cycle) > 0 {
			return []finding{{
				field: key, message: fmt.Sprintf("These pods would each wait for another: %s.", api.Some(s.plan.Cycle)),
				remedy: remedy("Remove this annotation or another of the cycle. To accept that these pods stop in no set order, add:", api.IgnoreAnnotation+": stop-order-cycle"),
			}}
		}
	}
	return nil
}}

package findings

import (
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec/handoverspec"
)

var handoverInvalid = rule{api.Rule{
	ID: "handover-invalid", Severity: api.Error,
	Summary: "The handover annotation cannot be used.",
	Detail:  "The annotation winddown.dev/handover gives the commands by which a pod moves its data or its leadership away before it stops. If the annotation is invalid, the pod still stops in order, but it hands nothing over, and winddown's webhook does not hold its deletion back.",
}, func(s subject) []finding {
	text, ok := s.spec.Annotations[api.HandoverAnnotation]
	if !ok {
		return nil
	}
	_, err := handoverspec.Parse(text, s.spec)
	if err == nil {
		return nil
	}
	return []finding{{
		field: api.HandoverAnnotation, message: err.Error() + ".",
		remedy: remedy("Give the annotation this shape, with your own commands:",
			"container: "+yamlText(s.spec.Spec.Containers[0].Name), "begin:", "  exec:", "    command: [/step-down]", "done:", "  exec:", "    command: [/is-follower]"),
	}}
}}

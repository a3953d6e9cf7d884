package findings

import (
	"cmp"
	"fmt"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

var staticPodPriority = rule{api.Rule{
	ID: "static-pod-priority", Severity: api.Warning,
	Summary: "A static pod has a priority class but no number, so the kubelet stops it first.",
	Detail:  "The API server turns a priority class into a number, but the kubelet reads a static pod from a file and never gets that number. The mirror pod does show the number, so plan the manifest file and not the mirror pod.",
}, func(s subject) []finding {
	class := s.spec.Spec.PriorityClassName
	value, system := podspec.SystemPriorities[class]
	// A bare Pod's manifest need not show that it will be run as a static pod, so
	// it is suspected only where priority makes a difference.
	suspect := podspec.IsStatic(s.spec) || (system && !s.template && s.trigger == api.NodeShutdown)
	if !suspect || class == "" || s.spec.Spec.Priority != nil {
		return nil
	}
	return []finding{{
		field:   "priorityClassName",
		message: fmt.Sprintf("As a static pod it has priority 0, whatever its class %q says, so the kubelet stops it with the ordinary pods.", class),
		remedy:  remedy("Add the value of the class to the pod's spec:", fmt.Sprint("priority: ", cmp.Or(value, podspec.CriticalPriority))),
	}}
}}

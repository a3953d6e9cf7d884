package findings

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

var zeroGrace = rule{api.Rule{
	ID: "zero-grace", Severity: api.Note,
	Summary: "The grace period is 0.",
	Detail:  "Every delete is then a force delete: the pod object goes at once, while the containers run for up to 3 s more. On a StatefulSet this is an error, since the replacement can start beside the old pod with the same identity. For any other pod it is a note, since nobody sets 0 by mistake. Such a pod is left alone if its containers only idle, as sleep and pause do.",
}, func(s subject) []finding {
	hasIdentity := podspec.Owner(s.spec) == "StatefulSet"
	if podspec.Grace(s.spec) != 0 || (!hasIdentity && !slices.ContainsFunc(s.spec.Spec.Containers, func(c corev1.Container) bool { return !podspec.Idles(&c) })) {
		return nil
	}
	f := finding{
		field:   "terminationGracePeriodSeconds",
		message: "With a grace period of 0s, a delete removes the pod object while its containers still run. Hooks get 1s, and containers 2s.",
		remedy:  remedy("Set in the pod's spec:", "terminationGracePeriodSeconds: 30"),
	}
	if hasIdentity {
		f.severity = api.Error
		f.message += " Its replacement can start beside it, with the same identity."
	}
	return []finding{f}
}}

// Package findings points out what will go wrong when a pod stops. Each rule
// has a file of its own.
package findings

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
)

// subject is a pod with its best-case plan, so that no finding rests on an
// assumed duration.
type subject struct {
	spec     *corev1.Pod
	template bool
	trigger  report.Trigger
	plan     report.Pod
}

var rules = []func(subject) []report.Finding{
	preStopExhaustsGrace,
	killedAtDeadline,
	preStopCannotRun,
	zeroGrace,
	sidecarStarved,
	graceCutByNode,
	staticPodPriority,
}

// Check applies every rule. bestCase has the same pods in the same order.
func Check(pods []manifest.Pod, bestCase report.Document) []report.Finding {
	found := []report.Finding{}
	for i, pod := range pods {
		s := subject{spec: pod.Pod, template: pod.Template, trigger: bestCase.Trigger, plan: bestCase.Pods[i]}
		if len(s.plan.Containers) == 0 {
			continue
		}
		ignored := strings.FieldsFunc(pod.Annotations[podspec.IgnoreAnnotation], func(r rune) bool { return r == ',' || r <= ' ' })
		for _, rule := range rules {
			for _, f := range rule(s) {
				f.Namespace, f.Pod, f.File, f.Line = pod.Namespace, pod.Name, pod.File, pod.LineOf(f.Container, "")
				if !slices.Contains(ignored, f.ID) {
					found = append(found, f)
				}
			}
		}
	}
	return found
}

package findings

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/podspec/shell"
)

// PreStopBinaryMissing is also what doctor finds in a live container.
var PreStopBinaryMissing = api.Rule{
	ID: "prestop-binary-missing", Severity: api.Error,
	Summary: "An exec hook needs a program that its container does not have.",
	Detail: "A distroless image has no shell and no sleep, and Alpine has no bash. The hook then fails at every stop, and the only sign of that is an Event on the pod. " +
		"plan knows the distroless base images, any tag that says distroless, chiseled or scratch, the official Alpine images, and the images of CoreDNS, kube-state-metrics, metrics-server, cert-manager, the CSI sidecars, " +
		"the proxies of Cloud SQL and AlloyDB, Dapr and the OpenTelemetry Collector. doctor looks into every running container.",
}

var preStopBinaryMissing = rule{PreStopBinaryMissing, func(s subject) (found []finding) {
	for c := range podspec.Containers(s.spec) {
		if program := podspec.MissingProgram(c); program != "" {
			mend := WithoutProgram(s.spec, c)
			if !s.Version.Sleeps() {
				mend = "Add the program to the image, or change to an image that has it."
			}
			found = append(found, finding{
				container: c.Name, field: "preStop", remedy: mend,
				message: fmt.Sprintf("Its preStop hook needs %q, which the image %s does not have.", program, podspec.ImageName(c.Image)),
			})
		}
	}
	return found
}}

// WithoutProgram is the remedy for c's exec hook, whose program is missing.
func WithoutProgram(pod *corev1.Pod, c *corev1.Container) string {
	sleep := int64(shortestSleep)
	if least, _ := shell.Length(podspec.PreStop(c).Exec.Command); least > 0 {
		sleep = wholeSeconds(api.SecondsOf(min(least, podspec.Grace(pod))))
	}
	return remedy("Add the program to the image. For a delay, Kubernetes 1.30 and later have a hook that needs no program:", sleepAction(sleep))
}

package findings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
)

// longIdle is the least that a pod has to stay for nothing to be worth a finding.
const longIdle = time.Minute

var preStopOutlastsApp = rule{api.Rule{
	ID: "prestop-outlasts-app", Severity: api.Warning,
	Summary: "A proxy's fixed sleep holds the pod far longer than its application can need.",
	Detail: "The pod stays Terminating until the sleep is over, which slows every rollout and every drain. plan reports a sleep that is both twice as long as the application needs and a minute longer. " +
		"The application's time has to be known, from the annotation exit-after.winddown.dev/CONTAINER or from its own shutdown setting.",
}, func(s subject) (found []finding) {
	var helpers []*corev1.Container
	var needs time.Duration
	for c, role := range podspec.Containers(s.spec) {
		if role == ordering.Sidecar || (role == ordering.Main && looksLikeProxy(c)) {
			helpers = append(helpers, c)
		} else if role == ordering.Main {
			needs = max(needs, s.longestStop(c))
		}
	}
	if !slices.ContainsFunc(s.spec.Spec.Containers, func(c corev1.Container) bool { return !looksLikeProxy(&c) }) || needs == ordering.Never {
		return nil
	}
	for _, in := range podspec.Injections(s.spec) {
		if in.Pending {
			helpers = append(helpers, in.Spec)
		}
	}
	for _, c := range helpers {
		holds := min(podspec.HookLength(s.spec, c).AtLeast, podspec.Seconds(s.plan.GracePeriodSeconds))
		if holds-needs >= max(needs, longIdle) && podspec.OnlySleeps(podspec.PreStop(c)) {
			found = append(found, finding{
				container: c.Name, field: "preStop",
				message: fmt.Sprintf("Its preStop hook holds the pod for %s, but the application is gone after %s.", api.SecondsOf(holds), api.SecondsOf(needs)),
				remedy:  asSidecar("Remove the sleep, and run the proxy as a native sidecar, which gets its stop signal when the application has exited:", c.Name),
			})
		}
	}
	return found
}}

func looksLikeProxy(c *corev1.Container) bool {
	_, known := proxyDrain(c)
	return (known || strings.HasSuffix(c.Name, "-proxy") || c.Name == "proxy" || podspec.ImageName(c.Image) == "envoy") && !podspec.Mentions(c, routes)
}

// longestStop is the most that c's hook and exit can take, or Never if that is not known.
func (s subject) longestStop(c *corev1.Container) time.Duration {
	hook, exit := podspec.HookLength(s.spec, c), podspec.ExitTime(s.spec, c)
	if hook.Assumed || max(hook.Duration, exit.Duration) == ordering.Never || (exit.Assumed && podspec.DrainOf(s.spec, c).Limit.Name == "") {
		return ordering.Never
	}
	return hook.Duration + exit.Duration
}

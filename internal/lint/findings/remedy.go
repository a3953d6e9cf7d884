package findings

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
)

// A remedy is one line of prose, and then lines to paste.
func remedy(prose string, lines ...string) string {
	return prose + "\n" + strings.Join(lines, "\n")
}

// yamlText quotes whatever YAML might take for more than a text.
func yamlText(text string) string {
	if len(validation.IsDNS1035Label(text)) == 0 && !slices.Contains([]string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}, text) {
		return text
	}
	return strconv.Quote(text)
}

func wholeSeconds(s api.Seconds) int64 { return int64(math.Ceil(float64(s))) }

// shortestSleep is the delay in seconds that a remedy suggests if nothing asks for a longer one.
const shortestSleep = 5

// sleepAction is a preStop hook that needs nothing of the image, as lines to paste.
func sleepAction(seconds int64) string {
	return fmt.Sprintf("lifecycle:\n  preStop:\n    sleep:\n      seconds: %d", seconds)
}

// sleepHook ends a remedy with a hook for c that sleeps, in a form that the kubelet carries out.
func (s subject) sleepHook(prose string, c *corev1.Container, seconds int64) string {
	exec := fmt.Sprintf("lifecycle:\n  preStop:\n    exec:\n      command: [sleep, \"%d\"]", seconds)
	switch {
	case !s.Version.Sleeps() && podspec.ImageLacks(c, "sleep"):
		return remedy("This kubelet has no sleep action and this image has no sleep, so first change to an image that has one. "+prose+":", exec)
	case !s.Version.Sleeps():
		return remedy(prose+", which needs sleep in the image:", exec)
	case s.Version == 0:
		return remedy(prose+" (before Kubernetes 1.30, an exec hook that runs sleep):", sleepAction(seconds))
	default:
		return remedy(prose+":", sleepAction(seconds))
	}
}

func ignoring(prose, id string) string {
	return remedy(prose+" To accept it instead, add to the pod's metadata:", "annotations:", "  "+api.IgnoreAnnotation+": "+id)
}

// allowance is the time that a remedy adds for the durations that are not known.
const allowance = 15 * time.Second

// spare is what a remedy adds for the runtime, which takes some tenths of a second for each container.
const spare = 3 * time.Second

// needs returns the grace period that would cut nothing short, in seconds. It is
// false if none would.
func (s subject) needs() (int64, bool) {
	const ample = 365 * 24 * time.Hour
	graph := podspec.StrictGraph(s.spec)
	graph.Grace = ample
	var extra time.Duration
	for i, c := range graph.Containers {
		spec := podspec.Container(s.spec, c.Name)
		hook, exit := podspec.HookLength(s.spec, spec), podspec.ExitTime(s.spec, spec)
		graph.Containers[i].HookTakes, graph.Containers[i].ExitsAfter = hook.AtLeast, exit.AtLeast
		if exit.Assumed {
			graph.Containers[i].ExitsAfter = podspec.DrainOf(s.spec, spec).Total()
		}
		if !c.Stopped && (hook.Assumed || exit.Assumed) {
			extra = allowance
		}
	}
	length := ordering.Length(ordering.Simulate(graph))
	return wholeSeconds(api.SecondsOf(length + extra + spare)), length < ample
}

// moreTime is the remedy for a pod that runs out of its grace period.
func (s subject) moreTime(id string) string {
	seconds, possible := s.needs()
	if !possible {
		return ignoring("No grace period is long enough: make each hook and container end by itself.", id)
	}
	return s.timeFor(seconds)
}

// timeFor is the remedy that gives the pod that many seconds, wherever its time is cut.
func (s subject) timeFor(seconds int64) string {
	own := fmt.Sprint("terminationGracePeriodSeconds: ", seconds)
	needed := podspec.Seconds(seconds)
	byNode := s.trigger == api.NodeShutdown && s.nodeAllows() < needed
	switch short := podspec.Grace(s.spec) < needed; {
	case byNode && short:
		prose, settings, _ := strings.Cut(s.moreTimeFromKubelet(needed), "\n")
		return remedy(prose, settings, "# and in the pod's spec:", own)
	case byNode:
		return s.moreTimeFromKubelet(needed)
	case short:
		return remedy("Make it quicker, or set in the pod's spec:", own)
	default:
		return remedy("Ask for a longer grace period when deleting it:", fmt.Sprint("--grace-period=", seconds))
	}
}

// nodeAllows is the most that the node's shutdown would give the pod.
func (s subject) nodeAllows() time.Duration {
	if !s.Kubelet.On() {
		return podspec.Seconds(s.plan.GracePeriodSeconds)
	}
	return s.Kubelet.Groups[s.Kubelet.GroupOf(podspec.Priority(s.spec))].Period
}

func (s subject) moreTimeFromKubelet(period time.Duration) string {
	config := s.Kubelet.OrDefault()
	config.Groups = slices.Clone(config.Groups)
	if s.Advice != nil {
		config = *s.Advice // whose groups are shared
	}
	group := &config.Groups[config.GroupOf(podspec.Priority(s.spec))]
	group.Period = max(group.Period, period)
	return remedy(fmt.Sprintf("Have logind allow %s, and set in the kubelet's config:", api.SecondsOf(config.Total())), config.YAML())
}

package podspec

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec/shell"
	"github.com/winddown-dev/winddown/ordering"
)

// Estimate is how long something takes.
type Estimate struct {
	Duration time.Duration
	// Assumed marks a guess. AtLeast is then the part that is certain.
	Assumed bool
	AtLeast time.Duration
}

func known(d time.Duration) Estimate { return Estimate{Duration: d, AtLeast: d} }

func assumed(atLeast time.Duration) Estimate {
	return Estimate{Duration: max(time.Second, atLeast), Assumed: true, AtLeast: atLeast}
}

// ParseDeclared reads the value of a duration annotation.
func ParseDeclared(value string) (time.Duration, error) {
	value = strings.TrimSpace(value)
	if strings.EqualFold(value, "never") {
		return ordering.Never, nil
	}
	d, err := time.ParseDuration(value)
	if err != nil || d < 0 {
		return 0, fmt.Errorf(`%q is neither a duration such as "3s" nor "never"`, value)
	}
	return d, nil
}

func declared(pod *corev1.Pod, key string) (Estimate, bool) {
	value, ok := pod.Annotations[key]
	if !ok {
		return Estimate{}, false
	}
	d, err := ParseDeclared(value)
	return known(d), err == nil
}

// DeclaredExit is the exit time that an annotation gives c, if one does.
func DeclaredExit(pod *corev1.Pod, c *corev1.Container) (Estimate, bool) {
	return declared(pod, api.ExitAfterPrefix+c.Name)
}

// ExitTime is how long after its stop signal c exits.
func ExitTime(pod *corev1.Pod, c *corev1.Container) Estimate {
	if e, ok := DeclaredExit(pod, c); ok {
		return e
	}
	if deafness, _ := Deafness(pod, c); deafness.RunsOn() {
		return Estimate{Duration: ordering.Never, Assumed: true} // it may still end by itself
	}
	if wait := WatchWait(c); wait > 0 {
		return Estimate{Duration: wait, Assumed: true} // its clients may all have gone
	}
	return Estimate{Duration: max(time.Second, DrainOf(pod, c).Total()), Assumed: true} // it may finish sooner
}

// HookLength is how long c's preStop hook would run if nothing cut it short.
func HookLength(pod *corev1.Pod, c *corev1.Container) Estimate {
	hook := PreStop(c)
	if hook == nil || HookObstacle(pod, c) != "" {
		return known(0)
	}
	if e, ok := declared(pod, api.PreStopTakesPrefix+c.Name); ok {
		return e
	}
	switch {
	case hook.Exec != nil:
		least, certain := shell.Length(hook.Exec.Command)
		if certain {
			return known(least)
		}
		return assumed(least)
	case hook.Sleep != nil:
		return known(Seconds(max(0, hook.Sleep.Seconds)))
	default:
		return assumed(0)
	}
}

// HookObstacle says why c's preStop hook is bound to fail at once, or is empty.
func HookObstacle(pod *corev1.Pod, c *corev1.Container) string {
	switch hook := PreStop(c); {
	case MissingProgram(c) != "":
		return fmt.Sprintf("the image has no %q", hook.Exec.Command[0])
	case hook != nil && hook.Exec != nil:
		return shell.Mistake(hook.Exec.Command)
	case hook == nil, hook.Sleep != nil:
		return ""
	case hook.TCPSocket != nil:
		return "the kubelet does not run tcpSocket hooks"
	case hook.HTTPGet == nil:
		return "it has no action"
	case pod.Spec.HostNetwork && hook.HTTPGet.Host == "":
		return "a pod on the host network has no address for an httpGet without host"
	case !resolves(hook.HTTPGet.Port, c):
		return fmt.Sprintf("the container has no port named %q", hook.HTTPGet.Port.StrVal)
	default:
		return ""
	}
}

func resolves(port intstr.IntOrString, c *corev1.Container) bool {
	for _, p := range c.Ports {
		if p.Name == port.StrVal {
			return true
		}
	}
	_, err := strconv.Atoi(port.String())
	return err == nil
}

// Package roll decides which nodes of a Roll go down when. A [Director] does so for the
// controller, and [Forecast] plays the same rules through beforehand.
//
// It touches nothing but the snapshot that it reads.
package roll

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/nodespec"
)

// The defaults, which the controller's flags and "winddown reboot" share.
const (
	DefaultLimit       = "10%"
	DefaultBootTimeout = 15 * time.Minute
	DefaultTimeout     = 15 * time.Minute
)

// mostNodes is as many as Kubernetes supports. It keeps a Roll within etcd's limit on an object.
const mostNodes = 5000

// Terms is a Roll's spec, with its texts parsed and its defaults filled in.
type Terms struct {
	check.Query
	limit                intstr.IntOrString
	bootTimeout, timeout time.Duration
	ifRequired           bool
	// window is nil if nodes may go down at any time.
	window *window
}

// FieldError says what is wrong with one field of a spec.
type FieldError struct {
	Field string
	Err   error
}

func (e FieldError) Error() string { return "spec." + e.Field + ": " + e.Err.Error() }

// Parse returns usable timeouts even with an error, for the nodes that are down already.
func Parse(spec resource.RollSpec) (Terms, error) {
	t := Terms{
		Query: check.Query{Names: spec.Nodes, Accept: spec.Accept}, ifRequired: spec.IfRequired,
		limit: *cmp.Or(spec.MaxUnavailable, new(intstr.FromString(DefaultLimit))), bootTimeout: DefaultBootTimeout, timeout: DefaultTimeout,
	}
	var first error
	note := func(field string, err error) {
		if first == nil && err != nil {
			first = FieldError{field, err}
		}
	}
	var err error
	t.Selector, err = labels.Parse(spec.Selector)
	note("selector", err)
	if picksSome := len(spec.Nodes) > 0 || (err == nil && !t.Selector.Empty()); picksSome == spec.AllNodes {
		note("allNodes", errors.New("either pick all nodes, or give names or a selector"))
	}
	note("maxUnavailable", VerifyLimit(t.limit))
	note("bootTimeout", parseDuration(&t.bootTimeout, spec.BootTimeout))
	note("timeout", parseDuration(&t.timeout, spec.Timeout))
	note("accept", check.VerifyAccepted(spec.Accept))
	if spec.Window != nil {
		t.window, err = parseWindow(*spec.Window)
		note("window", err)
	} else if spec.Repeat {
		note("repeat", errors.New("a roll that repeats needs a window"))
	}
	return t, first
}

func parseDuration(d *time.Duration, text resource.Duration) error {
	if text == "" {
		return nil
	}
	return config.Duration(d, time.Second).Set(string(text))
}

// VerifyLimit refuses a value of --max-unavailable that would let no node go, or has no meaning.
func VerifyLimit(limit intstr.IntOrString) error {
	if n, err := intstr.GetScaledValueFromIntOrPercent(&limit, 100, false); err != nil || n < 1 || n > mostNodes || (limit.Type == intstr.String && n > 100) {
		return fmt.Errorf(`want a number such as 3 or a percentage such as "10%%", found %q`, limit.String())
	}
	return nil
}

// LimitOf returns a verified limit as a number, for so many nodes.
func LimitOf(limit intstr.IntOrString, nodes int) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(&limit, nodes, false)
	return max(1, n)
}

// Verify says why a roll could not begin among these nodes.
func (t Terms) Verify(all []*corev1.Node) error {
	matching, err := t.Pick(all)
	if len(matching) > mostNodes {
		return fmt.Errorf("%d nodes match, and a roll takes at most %d", len(matching), mostNodes)
	}
	return err
}

// wanted returns the nodes that are to be rebooted now.
func (t Terms) wanted(matching []*corev1.Node, now time.Time) []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(matching), func(node *corev1.Node) bool {
		agent, _ := nodespec.AgentOf(node, now)
		return t.ifRequired && !agent.RebootRequired
	})
}

// noLongerWants reports whether a node's agent says that it needs no reboot after all, as when someone else has rebooted it.
func (t Terms) noLongerWants(node *corev1.Node, now time.Time) bool {
	if !t.ifRequired {
		return false
	}
	agent, whyAbsent := nodespec.AgentOf(node, now)
	return whyAbsent == "" && !agent.RebootRequired
}

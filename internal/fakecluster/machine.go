package turns

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/podspec"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// machine is a node with an agent that keeps to the protocol, and does no more.
type machine struct {
	node    *corev1.Node
	phase   phase
	since   time.Time
	request resource.Request
	// dead means that the agent does nothing more, and staysOff that the machine does not boot.
	dead, staysOff bool
	// From its next boot on, its kubelet does not report, or no pod on it turns ready.
	losesKubelet, losesNetwork bool
	// bootTime replaces the world's, and obeyed is the ID of the last order.
	bootTime time.Duration
	obeyed   string
	harm     []api.HarmID
	// fencedAt is when its pods last began to stop, and calledOff why they did not.
	askedAt, fencedAt time.Time
	calledOff         string
	boots             int
	// inTurn has the pods that have yet to get the consent of their disruption budget.
	inTurn []*corev1.Pod
}

type phase int

const (
	running phase = iota
	asking
	stopping
	off
)

var (
	plainReboot = resource.Request{Cause: api.Logind, Returns: true, WaitSeconds: 300}
	powerOff    = resource.Request{Cause: api.Logind, WaitSeconds: 74}
	safeReboot  = resource.Request{Cause: api.Reboot, Returns: true, Refusable: true, WaitSeconds: 900}
)

func (w *world) ask(request resource.Request, nodes ...string) {
	for _, name := range nodes {
		m := w.machine(name)
		request.ID, m.askedAt = resource.RequestID(time.Now()), time.Now()
		m.request, m.node.Annotations[api.RequestAnnotation] = request, string(kube.Encode(request))
		m.enter(asking)
	}
}

func (m *machine) enter(p phase) { m.phase, m.since = p, time.Now() }

func (m *machine) step(w *world) {
	switch {
	case m.dead:
	case m.phase == running:
		m.obey(w)
	case m.phase == asking:
		m.listen(w)
	case m.phase == stopping && len(m.inTurn) > 0:
		m.inTurn = slices.DeleteFunc(m.inTurn, func(pod *corev1.Pod) bool {
			if w.evict(w.t.Context(), pod) != nil && time.Since(m.fencedAt) < 74*time.Second {
				return false
			}
			terminate(pod)
			setReady(pod, false)
			return true
		})
		m.enter(stopping)
	case m.phase == stopping && time.Since(m.since) >= stopTime:
		m.node.Annotations[api.ReceiptAnnotation] = "{}"
		m.enter(off)
	case m.phase == off && m.request.Returns && !m.staysOff && time.Since(m.since) >= cmp.Or(m.bootTime, w.bootTime):
		m.boot(w)
	}
}

func (m *machine) obey(w *world) {
	record := w.records[m.node.Name]
	if record == nil || record.Status.Order == nil {
		return
	}
	if o := record.Status.Order; o.ID != m.obeyed && o.BootID == m.node.Status.NodeInfo.BootID && time.Now().Before(o.ExpiresAt.Time) {
		m.obeyed = o.ID
		w.ask(resource.Request{Cause: api.Reboot, Returns: true, Refusable: true, WaitSeconds: o.WaitSeconds, Accept: o.Accept, Order: o.ID}, m.node.Name)
	}
}

func (m *machine) boot(w *world) {
	if m.boots++; !m.losesKubelet {
		m.node.Status.NodeInfo.BootID, m.node.Status.Conditions[0].LastHeartbeatTime = fmt.Sprint("boot-", m.boots), metav1.Now()
	}
	for _, pod := range (snapshot{w}).PodsOn(m.node.Name) {
		setReady(pod, false)
	}
	m.restore()
}

// isBroken reports whether it has booted into a state in which it runs no pod.
func (m *machine) isBroken() bool { return m.boots > 0 && (m.losesKubelet || m.losesNetwork) }

func (m *machine) listen(w *world) {
	var status resource.Status
	if record := w.records[m.node.Name]; record != nil && record.Spec.ID == m.request.ID {
		status = record.Status
	}
	if moved := timeOf(status.QueueMovedAt); m.request.Refusable && moved.After(m.since) {
		m.since = moved
	}
	switch late := time.Since(m.since) >= podspec.Seconds(m.request.WaitSeconds); {
	case status.Stage == api.StageCalledOff, late && m.request.Refusable:
		m.calledOff = status.Message
		m.restore()
	case status.Stage == api.StageStopping, late:
		m.fence(w, status)
	}
}

// fence stops every pod at once, which leaves it to the controller that nobody misses them. Only
// those that move take turns under their disruption budgets.
func (m *machine) fence(w *world, status resource.Status) {
	if m.node.Annotations[api.ShutdownAnnotation], m.fencedAt = "now", time.Now(); !m.node.Spec.Unschedulable {
		m.node.Spec.Unschedulable, m.node.Annotations[api.CordonAnnotation] = true, "now"
	}
	for _, pod := range (snapshot{w}).PodsOn(m.node.Name) {
		d := status.Pods[pod.UID]
		if serves(pod) && d.Operator == "" && d.Fate == api.Moves && d.DisruptionBudget != "" && !d.BudgetIsSpent && !podspec.IsJob(pod) {
			m.inTurn = append(m.inTurn, pod)
			continue
		} else if serves(pod) && d.Operator != "" {
			w.harm["guarded "+pod.Labels["app"]] = true
		}
		if podspec.IsJob(pod) {
			w.interrupted, pod.DeletionTimestamp = append(w.interrupted, pod.Name), new(metav1.Now())
		}
		if setReady(pod, false); d.Fate == api.Moves {
			terminate(pod)
		}
	}
	m.enter(stopping)
}

func (m *machine) restore() {
	m.node.Spec.Unschedulable = m.node.Spec.Unschedulable && !nodespec.CordonIsOurs(m.node)
	maps.DeleteFunc(m.node.Annotations, func(key, _ string) bool {
		return key == api.RequestAnnotation || slices.Contains(nodespec.ShutdownMarks, key)
	})

	m.enter(running)
}

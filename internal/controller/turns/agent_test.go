package turns

import (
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
	// fencedAt is when its pods last began to stop, and calledOff why they did not.
	fencedAt  time.Time
	calledOff string
	boots     int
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
		request.ID = fmt.Sprint(time.Now().UnixNano())
		m.request, m.node.Annotations[api.RequestAnnotation] = request, string(kube.Encode(request))
		m.enter(asking)
	}
}

func (m *machine) enter(p phase) { m.phase, m.since = p, time.Now() }

func (m *machine) step(w *world) {
	switch {
	case m.dead:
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
	case m.phase == off && m.request.Returns && !m.staysOff && time.Since(m.since) >= w.bootTime:
		m.boots, m.node.Status.Conditions[0].LastHeartbeatTime = m.boots+1, metav1.Now()
		for _, pod := range (snapshot{w}).PodsOn(m.node.Name) {
			setReady(pod, false)
		}
		m.restore()
	}
}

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
	m.node.Spec.Unschedulable, m.node.Annotations[api.ShutdownAnnotation], m.node.Annotations[api.CordonAnnotation], m.fencedAt = true, "now", "now", time.Now()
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
	maps.DeleteFunc(m.node.Annotations, func(key, _ string) bool {
		return key == api.RequestAnnotation || slices.Contains(nodespec.ShutdownMarks, key)
	})
	m.node.Spec.Unschedulable = false
	m.enter(running)
}

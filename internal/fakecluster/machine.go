package fakecluster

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

	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Machine is a node with an agent that keeps to the controller's protocol, and does no more.
type Machine struct {
	Node    *corev1.Node
	Phase   Phase
	Request resource.Request
	// Dead means that the agent does nothing more, and StaysOff that the machine does not boot.
	Dead, StaysOff bool
	// From its next boot on, its kubelet does not report, or no pod on it turns ready.
	LosesKubelet, LosesNetwork bool
	// BootTime replaces the cluster's.
	BootTime time.Duration
	// Harm is what its report of a shutdown says.
	Harm []api.HarmID
	// FencedAt is when its pods last began to stop, and CalledOff why they did not.
	FencedAt  time.Time
	CalledOff string
	Boots     int

	since, askedAt time.Time
	// obeyed is the ID of the last order.
	obeyed string
	// asking has the pods that have yet to get the consent of their disruption budget.
	asking []*corev1.Pod
}

// Phase is how far a machine has come in a reboot.
type Phase int

// The phases, in their order.
const (
	Running Phase = iota
	Asking
	Stopping
	Off
)

// What an agent with the default settings asks for on "systemctl reboot", "systemctl poweroff" and "winddown reboot".
var (
	PlainReboot = resource.Request{Cause: api.Logind, Returns: true, WaitSeconds: 300}
	PowerOff    = resource.Request{Cause: api.Logind, WaitSeconds: 74}
	SafeReboot  = resource.Request{Cause: api.Reboot, Returns: true, Refusable: true, WaitSeconds: 900}
)

// NewNode is ready, has 8 CPUs, and has an agent that enforces with the default settings.
func NewNode(name, zone string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: zone},
			Annotations: map[string]string{api.SettingsAnnotation: "{}", api.AgentAnnotation: `{"until": "2100-01-01T00:00:00Z"}`},
		},
		Status: corev1.NodeStatus{
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Allocatable: corev1.ResourceList{"cpu": quantity.MustParse("8"), "memory": quantity.MustParse("32Gi"), "pods": quantity.MustParse("110")},
		},
	}
}

// Ask has the agents of these nodes ask for the turn.
func (c *Cluster) Ask(request resource.Request, nodes ...string) {
	for _, name := range nodes {
		m := c.Machine(name)
		m.askedAt = time.Now()
		request.ID = resource.RequestID(m.askedAt)
		m.Request, m.Node.Annotations[api.RequestAnnotation] = request, string(kube.Encode(request))
		m.Enter(Asking)
	}
}

// Enter begins a phase.
func (m *Machine) Enter(p Phase) { m.Phase, m.since = p, time.Now() }

func (m *Machine) step(c *Cluster) {
	switch {
	case m.Dead:
	case m.Phase == Running:
		m.obey(c)
	case m.Phase == Asking:
		m.listen(c)
	case m.Phase == Stopping && len(m.asking) > 0:
		m.asking = slices.DeleteFunc(m.asking, func(pod *corev1.Pod) bool {
			if c.Evict(pod) != nil && time.Since(m.FencedAt) < 74*time.Second {
				return false
			}
			Terminate(pod)
			setReady(pod, false)
			return true
		})
		m.Enter(Stopping)
	case m.Phase == Stopping && time.Since(m.since) >= stopTime:
		m.Node.Annotations[api.ReceiptAnnotation] = "{}"
		m.Enter(Off)
	case m.Phase == Off && m.Request.Returns && !m.StaysOff && time.Since(m.since) >= cmp.Or(m.BootTime, c.BootTime):
		m.Boot(c)
	}
}

func (m *Machine) obey(c *Cluster) {
	record := c.Records[m.Node.Name]
	if record == nil || record.Status.Order == nil {
		return
	}
	if o := record.Status.Order; o.ID != m.obeyed && o.BootID == m.Node.Status.NodeInfo.BootID && time.Now().Before(o.ExpiresAt.Time) {
		m.obeyed = o.ID
		c.Ask(resource.Request{Cause: api.Reboot, Returns: true, Refusable: true, WaitSeconds: o.WaitSeconds, Accept: o.Accept, Order: o.ID}, m.Node.Name)
	}
}

// Boot brings it back with its pods not ready yet.
func (m *Machine) Boot(c *Cluster) {
	if m.Boots++; !m.LosesKubelet {
		m.Node.Status.NodeInfo.BootID, m.Node.Status.Conditions[0].LastHeartbeatTime = fmt.Sprint("boot-", m.Boots), metav1.Now()
	}
	for _, pod := range c.PodsOn(m.Node.Name) {
		setReady(pod, false)
	}
	m.restore()
}

// IsBroken reports whether it has booted into a state in which it runs no pod.
func (m *Machine) IsBroken() bool { return m.Boots > 0 && (m.LosesKubelet || m.LosesNetwork) }

func (m *Machine) listen(c *Cluster) {
	var status resource.Status
	if record := c.Records[m.Node.Name]; record != nil && record.Spec.ID == m.Request.ID {
		status = record.Status
	}
	if moved := status.QueueMovedAt; m.Request.Refusable && moved != nil && moved.After(m.since) {
		m.since = moved.Time
	}
	switch late := time.Since(m.since) >= podspec.Seconds(m.Request.WaitSeconds); {
	case status.Stage == api.StageCalledOff, late && m.Request.Refusable:
		m.CalledOff = status.Message
		m.restore()
	case status.Stage == api.StageStopping, late:
		m.fence(c, status)
	}
}

// fence stops every pod at once, which leaves it to the controller that nobody misses them. Only
// those that move wait for their disruption budgets.
func (m *Machine) fence(c *Cluster, status resource.Status) {
	if m.Node.Annotations[api.ShutdownAnnotation], m.FencedAt = "now", time.Now(); !m.Node.Spec.Unschedulable {
		m.Node.Spec.Unschedulable, m.Node.Annotations[api.CordonAnnotation] = true, "now"
	}
	for _, pod := range c.PodsOn(m.Node.Name) {
		d := status.Pods[pod.UID]
		if Serves(pod) && d.Operator == "" && d.Fate == api.Moves && d.DisruptionBudget != "" && !d.BudgetIsSpent && !podspec.IsJob(pod) {
			m.asking = append(m.asking, pod)
			continue
		} else if Serves(pod) && d.Operator != "" {
			c.Harm["guarded "+pod.Labels["app"]] = true
		}
		if podspec.IsJob(pod) {
			c.Interrupted, pod.DeletionTimestamp = append(c.Interrupted, pod.Name), new(metav1.Now())
		}
		if setReady(pod, false); d.Fate == api.Moves {
			Terminate(pod)
		}
	}
	m.Enter(Stopping)
}

func (m *Machine) restore() {
	m.Node.Spec.Unschedulable = m.Node.Spec.Unschedulable && !nodespec.CordonIsOurs(m.Node)
	maps.DeleteFunc(m.Node.Annotations, func(key, _ string) bool {
		return key == api.RequestAnnotation || slices.Contains(nodespec.ShutdownMarks, key)
	})

	m.Enter(Running)
}

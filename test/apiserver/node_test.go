//go:build apiserver

package apiserver

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/fakecluster"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/shutdown/cluster"
)

// node is a Node that has no machine. Its agent's calls are the real ones.
type node struct {
	*server
	name, kubeconfig string
	agent            *cluster.Cluster
}

// addNode returns one that is ready, and says that its agent enforces.
func (s *server) addNode(name string) node {
	n := node{server: s, name: name, kubeconfig: s.kubeconfig("system:node:"+name, "system:nodes")}
	n.agent = cluster.New(kube.New(func() kubelet.Identity { return kubelet.Identity{NodeName: name, Kubeconfig: n.kubeconfig} }))
	object := fakecluster.NewNode(name, "a")
	require.NoError(s.t, s.Create(s.t.Context(), object))
	object.Spec.Taints = nil // admission has taken it to be not ready yet
	require.NoError(s.t, s.Update(s.t.Context(), object))
	n.report(corev1.ConditionTrue, rand.Text())
	return n
}

func (n node) object() *corev1.Node {
	var object corev1.Node
	require.NoError(n.t, n.Get(n.t.Context(), client.ObjectKey{Name: n.name}, &object))
	return &object
}

// report writes the status as a kubelet does. Each heartbeat is a second after the last.
func (n node) report(ready corev1.ConditionStatus, bootID string) {
	object := n.object()
	patch, beat := client.MergeFrom(object.DeepCopy()), time.Now().Add(-time.Hour)
	if last := nodespec.ReadyCondition(object).LastHeartbeatTime; !last.IsZero() {
		beat = last.Add(time.Second)
	}
	object.Status.NodeInfo.BootID = bootID
	object.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastHeartbeatTime: metav1.NewTime(beat), LastTransitionTime: metav1.Now()}}
	require.NoError(n.t, n.Status().Patch(n.t.Context(), object, patch))
}

// answer asks again if the agent's own time for a call was too short, as it is on a busy machine.
func (n node) answer() resource.Status {
	var answer resource.NodeShutdown
	var err error
	n.until("the API server answers", func() bool {
		answer, err = n.agent.Answer(n.t.Context(), "", 0)
		return !errors.Is(err, kube.ErrUnreachable)
	})
	require.NoError(n.t, err)
	return answer.Status
}

func (n node) awaitStage(stage api.Stage) (status resource.Status) {
	n.t.Helper()
	n.until(n.name+" is "+string(stage), func() bool { status = n.answer(); return status.Stage == stage })
	return status
}

func (n node) ask(request resource.Request) {
	request.ID = resource.RequestID(time.Now())
	require.NoError(n.t, n.agent.AskForTurn(n.t.Context(), request))
}

// obey waits for an order to reboot, and asks for the turn.
func (n node) obey() {
	n.t.Helper()
	var order *resource.Order
	n.until(n.name+" has an order", func() bool { order = n.answer().Order; return order != nil })
	request := fakecluster.SafeReboot
	request.Order, request.Accept = order.ID, order.Accept
	n.ask(request)
}

// goDown waits for the turn, and leaves the marks of a shutdown that has stopped every pod.
func (n node) goDown() {
	n.t.Helper()
	n.awaitStage(api.StageStopping)
	_, err := n.agent.Cordon(n.t.Context())
	require.NoError(n.t, err)
	require.NoError(n.t, n.agent.WriteReceipt(n.t.Context(), nodespec.Receipt{BootID: n.object().Status.NodeInfo.BootID, Time: time.Now()}))
	n.awaitStage(api.StageBooting)
}

func (n node) comeBack() {
	n.report(corev1.ConditionTrue, rand.Text())
	require.NoError(n.t, n.agent.Restore(n.t.Context()))
}

// rebootOnOrder is a node's whole part in a roll.
func (n node) rebootOnOrder() {
	n.t.Helper()
	n.obey()
	n.goDown()
	n.comeBack()
}

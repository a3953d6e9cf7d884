//go:build apiserver

package apiserver

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
)

// roller runs "winddown roll" with the two roles that the manual gives a person.
type roller struct {
	*server
	kubeconfig string
}

func (s *server) newRoller() roller {
	s.mustKubectl("create", "clusterrole", "check", "--verb=get,list", "--resource=nodes,pods,services,persistentvolumeclaims,persistentvolumes,endpointslices.discovery.k8s.io,"+
		"poddisruptionbudgets.policy,replicasets.apps,deployments.apps,jobs.batch,namespaces,csinodes.storage.k8s.io,leases.coordination.k8s.io")
	s.mustKubectl("create", "clusterrole", "roll", "--verb=get,list,create,patch", "--resource=rolls.winddown.dev")
	for _, role := range []string{"check", "roll"} {
		s.mustKubectl("create", "clusterrolebinding", role, "--clusterrole="+role, "--group=sre")
	}
	return roller{s, s.kubeconfig("person", "sre")}
}

func (r roller) roll(args ...string) process {
	return r.begin("", winddown, append([]string{"roll", "--kubeconfig=" + r.kubeconfig}, args...)...)
}

// endsWith waits for a command. Its output may be wrapped anywhere.
func (r roller) endsWith(p process, exitCode int, pattern string) {
	r.t.Helper()
	output, code := p.wait()
	assert.Equal(r.t, exitCode, code, output)
	assert.Regexp(r.t, pattern, strings.Join(strings.Fields(output), " "))
}

func TestARollThatRebootsEachNodeExitsWith0(t *testing.T) {
	s := start(t)
	s.install()
	r, first, second := s.newRoller(), s.addNode("n1"), s.addNode("n2")
	r.endsWith(r.roll("--all-nodes"), 2, "no winddown controller runs.*helm install")
	s.startController().awaitMetric("controller_leader 1")
	r.endsWith(r.roll("--node=n9"), 2, `no node "n9"`)

	following := r.roll("--all-nodes")
	first.obey()
	first.goDown()
	r.endsWith(r.roll("--all-nodes"), 2, "one roll runs at a time")
	r.endsWith(r.roll("pause"), 0, "is Paused")
	first.comeBack()
	first.awaitStage(api.StageIdle)
	r.endsWith(r.roll("status"), 0, "n1 Done .*and 1 more pending")
	assert.Nil(t, second.answer().Order, "the roll is paused")

	r.endsWith(r.roll("resume"), 0, "is Running")
	second.rebootOnOrder()
	r.endsWith(following, 0, "is Complete. 2 of 2 nodes rebooted")
	r.endsWith(r.roll("cancel"), 2, "is Complete already")
}

func TestARollThatPassesANodeOverOrIsCancelledExitsWith1(t *testing.T) {
	s := start(t)
	s.install()
	r, first, second := s.newRoller(), s.addNode("n1"), s.addNode("n2")
	s.startController().awaitMetric("controller_leader 1")
	require.NoError(t, second.agent.Annotate(t.Context(), map[string]*string{api.AgentAnnotation: nil}))

	following := r.roll("--all-nodes")
	first.rebootOnOrder()
	r.endsWith(following, 1, "n2 PassedOver .*no winddown agent.*1 of 2 nodes rebooted, 1 passed over")

	following = r.roll("--node=n1")
	first.obey()
	first.goDown()
	r.endsWith(r.roll("cancel"), 0, "is Cancelling")
	first.comeBack()
	r.endsWith(following, 1, "is Cancelled")
}

// A new leader gives nodes a minute to report, so this test takes that long.
func TestARollThatHaltsExitsWith1AndItsFailedNodeCountsAgainstTheLimit(t *testing.T) {
	s := start(t)
	s.install()
	r, first, second := s.newRoller(), s.addNode("n1"), s.addNode("n2")
	s.startController().awaitMetric("controller_leader 1")

	following := r.roll("--all-nodes", "--max-unavailable=1", "--boot-timeout=1s")
	first.obey()
	first.goDown()
	first.report(corev1.ConditionUnknown, first.object().Status.NodeInfo.BootID)
	r.endsWith(following, 1, "is Halted. Node n1 has failed")

	r.endsWith(r.roll("resume"), 0, "is Running")
	r.endsWith(r.roll("status"), 1, "n2 Pending .*n1")
	assert.Nil(t, second.answer().Order)

	s.mustKubectl("delete", "node", "n1")
	s.until("n2 has an order", func() bool { return second.answer().Order != nil })
}

func TestNoNodeMayOrderARebootAndNoWrongRollIsStored(t *testing.T) {
	s := start(t)
	s.install()
	n := s.addNode("n1")
	for action, want := range map[string]string{
		"create rolls": "no", "patch rolls": "no", "update rolls --subresource=status": "no",
		"create nodeshutdowns": "no", "patch nodeshutdowns": "no", "update nodeshutdowns": "no", "list nodeshutdowns": "yes",
	} {
		output, _ := s.kubectl(n.kubeconfig, "", append([]string{"auth", "can-i", "--all-namespaces"}, strings.Fields(action)...)...)
		assert.Regexp(t, "^"+want, output, action)
	}

	for spec, want := range map[string]string{
		`{}`:                                           "set either allNodes",
		`{allNodes: true, nodes: [n1]}`:                "set either allNodes",
		`{allNodes: true, maxUnavailable: 0}`:          "want a number from 1 to",
		`{allNodes: true, maxUnavailable: half}`:       "want a number from 1 to",
		`{allNodes: true, maxUnavailable: 9999999999}`: "want a number from 1 to",
		`{allNodes: true, repeat: true}`:               "repeat needs a window",
		`{allNodes: true, bootTimeout: soon}`:          "spec.bootTimeout",
	} {
		output, _ := s.kubectl(s.admin, "apiVersion: winddown.dev/v1\nkind: Roll\nmetadata: {name: kernel}\nspec: "+spec, "apply", "--validate=false", "-f", "-")
		assert.Contains(t, output, want, spec)
	}

	// The controller goes on from a status, and relies on these.
	roll := &resource.Roll{ObjectMeta: metav1.ObjectMeta{Name: "kernel"}, Spec: resource.RollSpec{AllNodes: true}}
	require.NoError(t, s.Create(t.Context(), roll))
	for rule, status := range map[string]resource.RollStatus{
		"has(self.movedAt)": {Phase: resource.RollRunning, StartedAt: new(metav1.Now())},
		"has(self.order)":   {Phase: resource.RollRunning, Nodes: []resource.RolledNode{{Name: "n1", State: resource.NodeRebooting}}},
	} {
		roll.Status = status
		assert.ErrorContains(t, s.Status().Update(t.Context(), roll), rule)
	}
}

package policy_test

import (
	"testing"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/standin"
)

func TestEtcdKeepsItsQuorum(t *testing.T) {
	static := func(w *world, nodes ...string) *standin.Workload {
		w.pod.Labels["component"], w.pod.Annotations[podspec.ConfigMirror] = "etcd", "hash"
		return w.run("Node", nodes...)
	}
	embedded := func(w *world, nodes ...string) {
		for _, name := range nodes {
			w.nodes[name].Labels["node-role.kubernetes.io/etcd"] = "true"
		}
	}
	runAll(t, map[string]scenario{
		"three members":           {func(w *world) { static(w, "a1", "a2", "b1") }, "safe: stays", ""},
		"one is not ready":        {func(w *world) { static(w, "a1", "a2", "b1").Pods[1].Status.Conditions = nil }, "later service-outage: stays", "1 of its 3 members"},
		"one is about to stop":    {func(w *world) { static(w, "a1", "a2", "b1"); w.shutDown("b1") }, "later service-outage: stays", ""},
		"one is only cordoned":    {func(w *world) { static(w, "a1", "a2", "b1"); w.nodes["b1"].Spec.Unschedulable = true }, "safe: stays", ""},
		"this one is not ready":   {func(w *world) { static(w, "a1", "a2").Pods[0].Status.Conditions = nil }, "safe: stays", ""},
		"two members":             {func(w *world) { static(w, "a1", "a2") }, "unsafe service-outage: stays", "a third member"},
		"three without pods":      {func(w *world) { embedded(w, "a1", "a2", "b1") }, "safe:", ""},
		"the node of one is down": {func(w *world) { embedded(w, "a1", "a2", "b1"); w.nodes["b1"].Status.Conditions = nil }, "later service-outage:", ""},
		"this node has no member": {func(w *world) { embedded(w, "a2", "b1") }, "safe:", ""},
	})
}

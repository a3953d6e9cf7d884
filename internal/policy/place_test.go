package policy_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/test/actors"
)

func term(app, key string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}, TopologyKey: key}}
}

func repels(pod *corev1.Pod, key string) {
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: term("app", key)}}
}

func requests(pod *corev1.Pod, name corev1.ResourceName, amount string) {
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{name: resource.MustParse(amount)}
}

func spreads(w *world, key string, taints corev1.NodeInclusionPolicy) {
	w.pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: term("app", key)[0].LabelSelector, NodeTaintsPolicy: &taints,
	}}
}

func TestWhereAReplacementCanGo(t *testing.T) {
	const host, zone = corev1.LabelHostname, corev1.LabelTopologyZone
	everywhere := []string{"a1", "a2", "b1", "b2"}
	other := func() *corev1.Pod { return actors.Pod("other", 30, actors.Main("main", "1s")) }
	// on gives the nodes of a Deployment, once change has been made.
	on := func(change func(*world), nodes ...string) func(*world) {
		return func(w *world) {
			change(w)
			w.run("Deployment", nodes...)
		}
	}
	taint := func(w *world) {
		w.others(func(n *corev1.Node) {
			n.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
		})
	}
	inZone := func(name string) func(*world) {
		return func(w *world) {
			w.nodes["a2"].Spec.Unschedulable = true
			w.claim(corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
				{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: zone, Operator: "In", Values: []string{"a", name}}}},
			}}}})
		}
	}
	attracted := func(nodes ...string) func(*world) {
		return func(w *world) {
			w.Workload("DaemonSet", other(), nodes...)
			w.pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: term("other", host)}}
		}
	}
	runAll(t, map[string]scenario{
		"a selector for its zone":   {on(func(w *world) { w.pod.Spec.NodeSelector = map[string]string{zone: "a"} }, "a1"), "safe: moves", ""},
		"a selector for its host":   {on(func(w *world) { w.pod.Spec.NodeSelector = map[string]string{host: "a1"} }, "a1"), "safe: stays", "suits its node selector"},
		"a taint":                   {on(taint, "a1"), "safe: stays", "tolerations"},
		"a taint that it tolerates": {on(func(w *world) { taint(w); w.pod.Spec.Tolerations = []corev1.Toleration{{Key: "gpu"}} }, "a1"), "safe: moves", ""},
		"it tolerates everything":   {on(func(w *world) { w.pod.Spec.Tolerations = []corev1.Toleration{{Operator: "Exists"}} }, "a1"), "safe: stays", "tolerates a cordon"},
		"a volume in its zone":      {on(inZone("a"), "a1"), "safe: stays", "volumes"},
		"a volume in two zones":     {on(inZone("b"), "a1"), "safe: moves", ""},
		"room for one more each":    {on(func(w *world) { requests(w.pod, "cpu", "4") }, everywhere...), "safe: moves", ""},
		"no room":                   {on(func(w *world) { requests(w.pod, "memory", "17Gi") }, everywhere...), "safe: stays", "its request for memory"},
		"room for only three":       {on(func(w *world) { requests(w.pod, "cpu", "5") }, "a1", "a1", "a1", "a1"), "safe: moves moves moves stays", "its request for cpu"},
		"no node has the device":    {on(func(w *world) { requests(w.pod, "example.com/gpu", "1") }, "a1"), "safe: stays", "example.com/gpu"},
		"a host port":               {on(func(w *world) { w.pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }, everywhere...), "safe: stays", "host port"},
		"one on each host":          {on(func(w *world) { repels(w.pod, host) }, everywhere...), "safe: stays", "its anti-affinity"},
		"a host to spare":           {on(func(w *world) { repels(w.pod, host) }, everywhere[:3]...), "safe: moves", ""},
		"one in each zone":          {on(func(w *world) { repels(w.pod, zone) }, "a1", "b1"), "safe: moves", "while it runs, no other node"},
		"a companion elsewhere":     {on(attracted("b2"), "a1"), "safe: moves", ""},
		"a companion only here":     {on(attracted("a1"), "a1"), "safe: stays stays", "its pod affinity"},
		"a strict spread by host":   {on(func(w *world) { spreads(w, host, "Ignore") }, everywhere...), "safe: stays", "topology spread"},
		"one that heeds a cordon":   {on(func(w *world) { spreads(w, host, "Honor") }, everywhere...), "safe: moves", ""},
		"a strict spread by zone":   {on(func(w *world) { spreads(w, zone, "Ignore") }, everywhere...), "safe: moves", ""},
		"others keep it away": {on(func(w *world) {
			pod := other()
			repels(pod, host)
			w.Workload("Deployment", pod, everywhere[1:]...)
		}, "a1"), "safe: stays", "another pod's anti-affinity"},
	})
}

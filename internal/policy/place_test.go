package policy_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/policy"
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

// byKey has a volume that those nodes can reach, by a key of its driver's own.
func byKey(nodes ...string) func(*world) {
	return func(w *world) {
		for _, name := range nodes {
			w.nodes[name].Labels["csi.example/rack"] = "7"
		}
		w.claim(corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
			{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "csi.example/rack", Operator: "In", Values: []string{"7"}}}},
		}}}})
	}
}

// attaching has one volume attached to each other node.
func attaching(limit int32) func(*world) {
	return func(w *world) {
		w.claim(corev1.PersistentVolumeSpec{PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disks"}}})
		w.others(func(n *corev1.Node) {
			n.Status.VolumesAttached = []corev1.AttachedVolume{{Name: "kubernetes.io/csi/disks^1"}, {Name: "kubernetes.io/csi/other^1"}}
			drivers := []storagev1.CSINodeDriver{{Name: "disks", Allocatable: &storagev1.VolumeNodeResources{Count: &limit}}}
			w.Add(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: n.Name}, Spec: storagev1.CSINodeSpec{Drivers: drivers}})
		})
	}
}

// repelledFrom leaves only the zone b, where a pod of another namespace repels those of the namespaces with these labels.
func repelledFrom(namespaces map[string]string) func(*world) {
	return func(w *world) {
		pod := actors.Pod("other", 30, actors.Main("main", "1s"))
		repels(pod, corev1.LabelTopologyZone)
		pod.Namespace, pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].NamespaceSelector = "other", &metav1.LabelSelector{MatchLabels: namespaces}
		w.Workload("Deployment", pod, "b1")
		w.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default", Labels: map[string]string{"team": "shop"}}})
		w.nodes["a2"].Spec.Unschedulable = true
	}
}

func TestAnAutoscalerMayMakeRoom(t *testing.T) {
	full := func(change func(*world)) func(*world) {
		return func(w *world) {
			w.others(func(n *corev1.Node) { n.Status.Allocatable["pods"] = resource.MustParse("0") })
			change(w)
			w.run("Deployment", "a1").Served()
		}
	}
	karpenter := func(w *world) { w.nodes["a1"].Labels["karpenter.sh/nodepool"] = "default" }
	runAll(t, map[string]scenario{
		"there is none": {full(func(*world) {}), "unsafe service-outage: stays", ""},
		"Karpenter":     {full(karpenter), "safe needs-new-node: moves", ""},
		"the cluster autoscaler": {full(func(w *world) {
			w.Add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: policy.AutoscalerStatus}})
		}), "safe needs-new-node: moves", ""},
		"no new node would do": {full(func(w *world) {
			karpenter(w)
			w.pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "a1"}
		}), "unsafe service-outage: stays", ""},
	})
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
		"a spread that counts the surged pod": {func(w *world) {
			spreads(w, zone, "Ignore")
			w.nodes["b1"].Status.Allocatable, w.nodes["b2"].Status.Allocatable = nil, nil
			w.run("Deployment", "a1").Served()
		}, "unsafe service-outage: moves", "topology spread"},
		"a resource claim":              {on(func(w *world) { w.pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} }, "a1"), "safe: stays", "devices that it claims"},
		"a volume by any key":           {on(byKey("a1", "b2"), "a1"), "safe: moves", ""},
		"one for this node":             {on(byKey("a1"), "a1"), "safe: stays", "has data on this node"},
		"room to attach":                {on(attaching(2), "a1"), "safe: moves", ""},
		"no room to attach":             {on(attaching(1), "a1"), "safe: stays", "limit on attached volumes"},
		"repelled from every namespace": {on(repelledFrom(nil), "a1"), "safe: stays", "another pod's anti-affinity"},
		"repelled from its namespace":   {on(repelledFrom(map[string]string{"team": "shop"}), "a1"), "safe: stays", "another pod's anti-affinity"},
		"repelled from other ones":      {on(repelledFrom(map[string]string{"team": "bank"}), "a1"), "safe: moves", ""},
		"others keep it away": {on(func(w *world) {
			pod := other()
			repels(pod, host)
			w.Workload("Deployment", pod, everywhere[1:]...)
		}, "a1"), "safe: stays", "another pod's anti-affinity"},
	})
}

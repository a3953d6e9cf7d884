package turns

import (
	"errors"
	"maps"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/podspec"
)

// operator follows the protocol of a real one. Each of its functions may be nil.
type operator struct {
	step     func()
	budgets  func() []*policyv1.PodDisruptionBudget
	services func() map[string][]*corev1.Pod
	webhook  func(evicted *corev1.Pod) error
	// roams means that its pods are not tied to their nodes.
	roams bool
}

// owner returns a custom resource of that kind, or else a workload of Kubernetes' own.
func owner(kind, name string) []metav1.OwnerReference {
	version := "operator.example/v1"
	if kind == "StatefulSet" || kind == "ReplicaSet" {
		version = "apps/v1"
	}
	return []metav1.OwnerReference{{APIVersion: version, Kind: kind, Name: name, Controller: new(true)}}
}

func (w *world) operate(name, kind string, with labels.Set, o *operator, nodes ...string) *workload {
	return w.deploy(&workload{name: name, operator: o, shape: func(pod *corev1.Pod) {
		maps.Copy(pod.Labels, with)
		if pod.OwnerReferences = owner(kind, name); kind == "InstanceManager" || kind == "VirtualMachineInstance" {
			pod.Spec.RestartPolicy = corev1.RestartPolicyNever
		}
		if kind == "InstanceManager" {
			pod.OwnerReferences[0].Name = pod.Name
		}
	}}, nodes...)
}

func ownedBy(kind string, budget *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	if kind != "" {
		budget.OwnerReferences = owner(kind, "it")
	}
	return budget
}

func (w *world) isCordoned(pod *corev1.Pod) bool {
	m := w.machine(pod.Spec.NodeName)
	return m.node == nil || m.node.Spec.Unschedulable
}

// database moves its primary off a cordoned node, as CloudNativePG and Zalando's operator do. The
// old primary loses its label 3 s before the new one has it, and may be evicted from then on.
func (w *world) database(podOwner, budgetOwner string, with labels.Set, nodes ...string) {
	o := &operator{}
	l := w.operate("db", podOwner, labels.Merge(with, labels.Set{"role": "replica"}), o, nodes...)
	primary, since := l.pods[0], time.Time{}
	primary.Labels["role"] = "primary"
	o.step = func() {
		next := slices.IndexFunc(l.pods, func(pod *corev1.Pod) bool { return serves(pod) && !w.isCordoned(pod) })
		switch {
		case !serves(primary):
			w.harm["db lost its primary"] = true
		case primary.Labels["role"] != "primary" && time.Since(since) >= 3*time.Second:
			primary.Labels["role"] = "primary"
		case w.isCordoned(primary) && next >= 0:
			primary.Labels["role"], primary, since = "replica", l.pods[next], time.Now()
		}
	}
	o.budgets = func() []*policyv1.PodDisruptionBudget {
		return []*policyv1.PodDisruptionBudget{ownedBy(budgetOwner, l.budget("db-primary", 1, labels.Set{"role": "primary"}))}
	}
	o.services = func() map[string][]*corev1.Pod {
		byRole := map[string][]*corev1.Pod{"db-primary": nil}
		for _, pod := range l.pods {
			byRole["db-"+pod.Labels["role"]] = append(byRole["db-"+pod.Labels["role"]], pod)
		}
		return byRole
	}
}

// longhorn deletes a server's budget once its node is cordoned, has no client, and the other servers are up.
func (w *world) longhorn(kind string, with labels.Set, nodes ...string) {
	o := &operator{services: func() map[string][]*corev1.Pod { return nil }}
	servers := w.operate("server", kind, with, o, nodes...)
	clients := w.deploy(&workload{name: "client", shape: func(pod *corev1.Pod) {
		pod.OwnerReferences[0].Kind = "StatefulSet"
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
	}}, nodes[:2]...)
	clients.needs = 0
	hasClient := func(server *corev1.Pod) bool {
		return slices.ContainsFunc(clients.pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == server.Spec.NodeName && podspec.IsReady(pod) })
	}
	clients.operator = &operator{services: o.services}
	o.budgets = func() (list []*policyv1.PodDisruptionBudget) {
		for _, server := range servers.pods {
			if server.Labels["name"] = server.Name; !w.isCordoned(server) || hasClient(server) || servers.ready() < len(nodes) {
				list = append(list, servers.budget(server.Name, 1, labels.Set{"name": server.Name}))
			}
		}
		return list
	}
	o.step = func() {
		if servers.ready() < len(nodes)-1 || slices.ContainsFunc(servers.pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil && hasClient(pod) }) {
			w.harm["a volume lost its server"] = true
		}
	}
}

// rook has two OSDs and a monitor on each node. While an OSD is down, and for a minute after, only
// those of its host may be evicted. The monitors' budget has no owner, and each has a Service.
func (w *world) rook(nodes ...string) {
	with, o := labels.Set{"rook_cluster": "rook"}, &operator{services: func() map[string][]*corev1.Pod { return nil }}
	osds := w.operate("rook-ceph-osd", "ReplicaSet", with, o, slices.Concat(nodes, nodes)...)
	drained, downAt := "", time.Time{}
	o.step = func() {
		for _, pod := range osds.pods {
			if pod.Labels["host"] = pod.Spec.NodeSelector[corev1.LabelHostname]; serves(pod) {
				continue
			} else if drained != pod.Labels["host"] && time.Since(downAt) < time.Minute {
				w.harm["two hosts' OSDs are down"] = true
			}
			drained, downAt = pod.Labels["host"], time.Now()
		}
	}
	o.budgets = func() (list []*policyv1.PodDisruptionBudget) {
		if time.Since(downAt) >= time.Minute {
			return append(list, ownedBy("CephCluster", osds.budget("osd", len(osds.homes)-1, nil)))
		}
		for _, host := range nodes {
			if host != drained {
				list = append(list, ownedBy("CephCluster", osds.budget("osd-"+host, 2, labels.Set{"host": host})))
			}
		}
		return list
	}
	monitors := w.operate("rook-ceph-mon", "ReplicaSet", with, &operator{}, nodes...)
	monitors.budgeted, monitors.needs = true, 2
	monitors.operator.services = func() map[string][]*corev1.Pod {
		each := map[string][]*corev1.Pod{}
		for _, pod := range monitors.pods {
			each[pod.Name] = []*corev1.Pod{pod}
		}
		return each
	}
}

// elasticsearch lets one member go while it is green, which it is a minute after the last was down.
func (w *world) elasticsearch(nodes ...string) {
	o := &operator{}
	l, yellowAt := w.operate("search", "StatefulSet", nil, o, nodes...), time.Now()
	o.step = func() {
		if l.ready() == len(nodes) {
			return
		} else if since := time.Since(yellowAt); l.ready() < len(nodes)-1 || (since > tick && since < time.Minute) {
			w.harm["search is red"] = true
		}
		yellowAt = time.Now()
	}
	o.budgets = func() []*policyv1.PodDisruptionBudget {
		needs := len(nodes)
		if time.Since(yellowAt) >= time.Minute {
			needs--
		}
		return []*policyv1.PodDisruptionBudget{ownedBy("Elasticsearch", l.budget("search", needs, nil))}
	}
}

// rollsItself refuses each eviction, and removes the pod itself some time after the first. Strimzi
// does so once the other brokers are up, and KubeVirt once the machine runs in another pod.
func (w *world) rollsItself(name, kind string, takes time.Duration, nodes ...string) {
	o := &operator{roams: kind == "VirtualMachineInstance"}
	l, askedAt := w.operate(name, kind, nil, o, nodes...), map[*corev1.Pod]time.Time{}
	l.needs = max(1, len(nodes)-1)
	o.webhook = func(pod *corev1.Pod) error {
		if askedAt[pod].IsZero() {
			if askedAt[pod] = time.Now(); o.roams {
				l.replicas++
			}
		}
		return errors.New("the operator sees to it")
	}
	o.step = func() {
		for pod, at := range askedAt {
			if time.Since(at) >= takes && l.ready() == l.replicas {
				terminate(pod)
			} else if !slices.Contains(l.pods, pod) {
				delete(askedAt, pod)
				l.pods, l.replicas = slices.DeleteFunc(l.pods, func(p *corev1.Pod) bool { return o.roams && p.Spec.NodeName == "" }), len(nodes)
			}
		}
	}
}

package turns_test

import (
	"errors"
	"maps"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/fakecluster"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// owner returns a custom resource of that kind, or else a workload of Kubernetes' own.
func owner(kind, name string) []metav1.OwnerReference {
	version := "operator.example/v1"
	if kind == "StatefulSet" || kind == "ReplicaSet" {
		version = "apps/v1"
	}
	return []metav1.OwnerReference{{APIVersion: version, Kind: kind, Name: name, Controller: new(true)}}
}

func (w *world) operate(name, kind string, with labels.Set, o *fakecluster.Operator, nodes ...string) *fakecluster.Workload {
	return w.Deploy(&fakecluster.Workload{Name: name, Operator: o, Shape: func(pod *corev1.Pod) {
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
	m := w.Machine(pod.Spec.NodeName)
	return m.Node == nil || m.Node.Spec.Unschedulable
}

// database moves its primary off a cordoned node, as CloudNativePG and Zalando's operator do. The
// old primary loses its label 3 s before the new one has it, and may be evicted from then on.
func (w *world) database(podOwner, budgetOwner string, with labels.Set, nodes ...string) {
	o := &fakecluster.Operator{}
	l := w.operate("db", podOwner, labels.Merge(with, labels.Set{"role": "replica"}), o, nodes...)
	primary, since := l.Pods[0], time.Time{}
	primary.Labels["role"] = "primary"
	o.Step = func() {
		next := slices.IndexFunc(l.Pods, func(pod *corev1.Pod) bool { return fakecluster.Serves(pod) && !w.isCordoned(pod) })
		switch {
		case !fakecluster.Serves(primary):
			w.Harm["db lost its primary"] = true
		case primary.Labels["role"] != "primary" && time.Since(since) >= 3*time.Second:
			primary.Labels["role"] = "primary"
		case w.isCordoned(primary) && next >= 0:
			primary.Labels["role"], primary, since = "replica", l.Pods[next], time.Now()
		}
	}
	o.Budgets = func() []*policyv1.PodDisruptionBudget {
		return []*policyv1.PodDisruptionBudget{ownedBy(budgetOwner, l.Budget("db-primary", 1, labels.Set{"role": "primary"}))}
	}
	o.Services = func() map[string][]*corev1.Pod {
		byRole := map[string][]*corev1.Pod{"db-primary": nil}
		for _, pod := range l.Pods {
			byRole["db-"+pod.Labels["role"]] = append(byRole["db-"+pod.Labels["role"]], pod)
		}
		return byRole
	}
}

// longhorn deletes a server's budget once its node is cordoned, has no client, and the other servers are up.
func (w *world) longhorn(kind string, with labels.Set, nodes ...string) {
	o := &fakecluster.Operator{Services: func() map[string][]*corev1.Pod { return nil }}
	servers := w.operate("server", kind, with, o, nodes...)
	clients := w.Deploy(&fakecluster.Workload{Name: "client", Shape: func(pod *corev1.Pod) {
		pod.OwnerReferences[0].Kind = "StatefulSet"
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
	}}, nodes[:2]...)
	clients.Needs = 0
	hasClient := func(server *corev1.Pod) bool {
		return slices.ContainsFunc(clients.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == server.Spec.NodeName && podspec.IsReady(pod) })
	}
	clients.Operator = &fakecluster.Operator{Services: o.Services}
	o.Budgets = func() (list []*policyv1.PodDisruptionBudget) {
		for _, server := range servers.Pods {
			if server.Labels["name"] = server.Name; !w.isCordoned(server) || hasClient(server) || servers.Ready() < len(nodes) {
				list = append(list, servers.Budget(server.Name, 1, labels.Set{"name": server.Name}))
			}
		}
		return list
	}
	o.Step = func() {
		if servers.Ready() < len(nodes)-1 || slices.ContainsFunc(servers.Pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil && hasClient(pod) }) {
			w.Harm["a volume lost its server"] = true
		}
	}
}

// rook has two OSDs and a monitor on each node. While an OSD is down, and for a minute after, only
// those of its host may be evicted. The monitors' budget has no owner, and each has a Service.
func (w *world) rook(nodes ...string) {
	with, o := labels.Set{"rook_cluster": "rook"}, &fakecluster.Operator{Services: func() map[string][]*corev1.Pod { return nil }}
	osds := w.operate("rook-ceph-osd", "ReplicaSet", with, o, slices.Concat(nodes, nodes)...)
	drained, downAt := "", time.Time{}
	o.Step = func() {
		for _, pod := range osds.Pods {
			if pod.Labels["host"] = pod.Spec.NodeSelector[corev1.LabelHostname]; fakecluster.Serves(pod) {
				continue
			} else if drained != pod.Labels["host"] && time.Since(downAt) < time.Minute {
				w.Harm["two hosts' OSDs are down"] = true
			}
			drained, downAt = pod.Labels["host"], time.Now()
		}
	}
	o.Budgets = func() (list []*policyv1.PodDisruptionBudget) {
		if time.Since(downAt) >= time.Minute {
			return append(list, ownedBy("CephCluster", osds.Budget("osd", len(osds.Homes)-1, nil)))
		}
		for _, host := range nodes {
			if host != drained {
				list = append(list, ownedBy("CephCluster", osds.Budget("osd-"+host, 2, labels.Set{"host": host})))
			}
		}
		return list
	}
	monitors := w.operate("rook-ceph-mon", "ReplicaSet", with, &fakecluster.Operator{}, nodes...)
	monitors.Budgeted, monitors.Needs = true, 2
	monitors.Operator.Services = func() map[string][]*corev1.Pod {
		each := map[string][]*corev1.Pod{}
		for _, pod := range monitors.Pods {
			each[pod.Name] = []*corev1.Pod{pod}
		}
		return each
	}
}

// elasticsearch lets one member go while it is green, which it is a minute after the last was down.
func (w *world) elasticsearch(nodes ...string) {
	o := &fakecluster.Operator{}
	l, yellowAt := w.operate("search", "StatefulSet", nil, o, nodes...), time.Now()
	o.Step = func() {
		if l.Ready() == len(nodes) {
			return
		} else if since := time.Since(yellowAt); l.Ready() < len(nodes)-1 || (since > fakecluster.Tick && since < time.Minute) {
			w.Harm["search is red"] = true
		}
		yellowAt = time.Now()
	}
	o.Budgets = func() []*policyv1.PodDisruptionBudget {
		needs := len(nodes)
		if time.Since(yellowAt) >= time.Minute {
			needs--
		}
		return []*policyv1.PodDisruptionBudget{ownedBy("Elasticsearch", l.Budget("search", needs, nil))}
	}
}

// rollsItself refuses each eviction, and removes the pod itself some time after the first. Strimzi
// does so once the other brokers are up, and KubeVirt once the machine runs in another pod.
func (w *world) rollsItself(name, kind string, takes time.Duration, nodes ...string) {
	o := &fakecluster.Operator{Roams: kind == "VirtualMachineInstance"}
	l, askedAt := w.operate(name, kind, nil, o, nodes...), map[*corev1.Pod]time.Time{}
	l.Needs = max(1, len(nodes)-1)
	o.Webhook = func(pod *corev1.Pod) error {
		if askedAt[pod].IsZero() {
			if askedAt[pod] = time.Now(); o.Roams {
				l.Replicas++
			}
		}
		return errors.New("the operator sees to it")
	}
	o.Step = func() {
		for pod, at := range askedAt {
			if time.Since(at) >= takes && l.Ready() == l.Replicas {
				fakecluster.Terminate(pod)
			} else if !slices.Contains(l.Pods, pod) {
				delete(askedAt, pod)
				l.Pods, l.Replicas = slices.DeleteFunc(l.Pods, func(p *corev1.Pod) bool { return o.Roams && p.Spec.NodeName == "" }), len(nodes)
			}
		}
	}
}

package turns

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"encoding/json"

	quantity "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/standin"
)

const (
	tick        = 500 * time.Millisecond
	startupTime = 5 * time.Second
	stopTime    = 3 * time.Second
)

// world is a cluster in virtual time, around the real queue. It plays Kubernetes' controllers
// and the agents, and notes what a client or a quorum would have suffered.
type world struct {
	client.Client // only what the queue calls is there
	t             *testing.T
	t0            time.Time
	queue         *Queue
	limit         intstr.IntOrString

	mu        sync.Mutex
	machines  []*machine
	workloads []*workload
	records   map[string]*resource.NodeShutdown
	version   int
	// fails, if set, picks the writes that fail, and says whether each lands all the same.
	fails    func() (fails, lands bool)
	server   string
	bootTime time.Duration
	// harm has what was lost, and mostOut how many nodes were stopping or off at once.
	harm    map[string]bool
	mostOut int
}

// workload has a Service. A pinned one is a StatefulSet with data on each node.
type workload struct {
	name     string
	replicas int
	pinned   bool
	// needs is how many of its pods have to be ready. With budgeted, a disruption budget says so.
	needs    int
	budgeted bool
	// broken means that new pods cannot pull their image.
	broken bool
	cpu    string
	pods   []*corev1.Pod
	made   int
}

func inWorld(t *testing.T, nodes int, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, t0: time.Now(), limit: intstr.FromString("100%"), records: map[string]*resource.NodeShutdown{}, bootTime: 150 * time.Second, harm: map[string]bool{}}
		var c standin.Cluster
		for i := range nodes {
			node := c.Node(fmt.Sprint("n", i+1), "a")
			node.Status.Addresses = []corev1.NodeAddress{{Address: node.Name}}
			w.machines = append(w.machines, &machine{node: node})
		}
		test(t, w)
	})
}

// restart replaces the controller with one that knows only what the API server has.
func (w *world) restart() {
	w.queue = &Queue{
		Scheduler: Scheduler{Limits: Limits{MaxUnavailable: w.limit, BootTimeout: 15 * time.Minute}}, Client: w, Log: zap.NewNop(), Surge: w.surge, Evict: w.evict,
		Snapshot: func(context.Context) Snapshot { return snapshot{w} }, Stages: prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "stages"}, []string{"stage"}),
	}
}

func (w *world) machine(name string) *machine {
	if i := slices.IndexFunc(w.machines, func(m *machine) bool { return m.node.Name == name }); i >= 0 {
		return w.machines[i]
	}
	return &machine{}
}

func (w *world) deploy(load *workload, nodes ...string) *workload {
	load.replicas, load.needs, w.workloads = len(nodes), max(1, load.needs), append(w.workloads, load)
	for _, node := range nodes {
		setReady(load.newPod(node), true)
	}
	return load
}

func (l *workload) newPod(node string) *corev1.Pod {
	l.made++
	pod := actors.OwnedBy("ReplicaSet", actors.Pod(l.name, 30, actors.Main("app", "1s")))
	pod.Name, pod.Spec.NodeName, pod.Spec.RestartPolicy, pod.CreationTimestamp = fmt.Sprint(l.name, "-", l.made), node, corev1.RestartPolicyAlways, metav1.Now()
	pod.UID, pod.Spec.Containers[0].Resources.Requests = types.UID(pod.Name), corev1.ResourceList{"cpu": quantity.MustParse(cmp.Or(l.cpu, "0"))}
	if l.pinned {
		pod.OwnerReferences[0].Kind, pod.Spec.Volumes = "StatefulSet", []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	setReady(pod, false)
	l.pods = append(l.pods, pod)
	return pod
}

func setReady(pod *corev1.Pod, ready bool) {
	pod.Status.Conditions = kube.Conditions(kube.Condition{Type: corev1.PodReady, Holds: ready})
}

func (l *workload) ready() (count int) {
	for _, pod := range l.pods {
		if podspec.IsReady(pod) && pod.DeletionTimestamp == nil {
			count++
		}
	}
	return count
}

// run has that much time pass. each may be nil.
func (w *world) run(d time.Duration, each func()) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(tick) {
		if w.queue == nil {
			w.restart()
		}
		if each != nil {
			each()
		}
		if w.machine(w.server).phase != off {
			_, err := w.queue.Reconcile(w.t.Context(), reconcile.Request{})
			require.NoError(w.t, err)
		}
		synctest.Wait()
		out := 0
		for _, m := range w.machines {
			if m.step(w); m.phase == stopping || m.phase == off {
				out++
			}
		}
		w.mostOut = max(w.mostOut, out)
		for _, l := range w.workloads {
			if w.reconcile(l); l.ready() < l.needs {
				w.harm[l.name] = true
			}
		}
	}
}

// reconcile does for a workload what its controller, the scheduler, the kubelets and the surger do.
func (w *world) reconcile(l *workload) {
	l.pods = slices.DeleteFunc(l.pods, func(p *corev1.Pod) bool {
		return p.DeletionTimestamp != nil && time.Now().After(p.DeletionTimestamp.Time)
	})
	var owned []*corev1.Pod
	for _, pod := range l.pods {
		if podspec.IsSurged(pod) && !w.queue.Lasts(pod.Spec.NodeName) {
			delete(pod.Annotations, api.SurgedAnnotation)
			pod.OwnerReferences[0].Controller = new(true)
		}
		if !podspec.IsSurged(pod) && pod.DeletionTimestamp == nil {
			owned = append(owned, pod)
		}
		w.start(l, pod)
	}
	if len(owned) < l.replicas {
		l.newPod("")
	} else if len(owned) > l.replicas {
		l.pods = slices.DeleteFunc(l.pods, func(p *corev1.Pod) bool { return p == owned[len(owned)-1] })
	}
}

func (w *world) start(l *workload, pod *corev1.Pod) {
	switch {
	case podspec.IsReady(pod):
	case pod.Spec.NodeName == "":
		pod.Status.Conditions = append(pod.Status.Conditions[:1], corev1.PodCondition{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable})
		if i := slices.IndexFunc(w.machines, func(m *machine) bool { return w.fits(pod, m.node) }); i >= 0 {
			pod.Spec.NodeName = w.machines[i].node.Name
			setReady(pod, false)
		}
	case l.broken:
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}
	case w.machine(pod.Spec.NodeName).phase <= asking && time.Since(podspec.UnreadySince(pod)) >= startupTime:
		setReady(pod, true)
	}
}

func (w *world) fits(pod *corev1.Pod, node *corev1.Node) bool {
	free := node.Status.Allocatable.Cpu().MilliValue()
	for _, other := range append(snapshot{w}.PodsOn(node.Name), pod) {
		free -= other.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
	}
	return free >= 0 && !node.Spec.Unschedulable && len(node.Spec.Taints) == 0
}

func (w *world) pod(uid types.UID) *corev1.Pod {
	pods := snapshot{w}.PodsIn("")
	return pods[slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == uid })]
}

func (w *world) surge(_ context.Context, seen *corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	pod := w.pod(seen.UID)
	pod.Annotations[api.SurgedAnnotation] = string(kube.Encode(podspec.Surge{Hash: "h", ReplicaSet: pod.OwnerReferences[0].Name, ReplicaSetUID: "u", Workload: podspec.Workload(pod), ForTurn: true}))
	pod.OwnerReferences[0].Controller = new(false)
}

func (w *world) evict(_ context.Context, ref kube.Ref) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pod(ref.UID).DeletionTimestamp = new(metav1.NewTime(time.Now().Add(stopTime)))
	return nil
}

func (w *world) stage(node string) api.Stage {
	if record := w.records[node]; record != nil {
		return record.Status.Stage
	}
	return ""
}

// write has change happen, unless the write is to fail before it lands.
func (w *world) write(change func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fails != nil {
		if fails, lands := w.fails(); fails && lands {
			return cmp.Or(change(), kube.ErrUnreachable)
		} else if fails {
			return kube.ErrUnreachable
		}
	}
	return change()
}

func (w *world) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	for record := range maps.Values(w.records) {
		list.(*resource.NodeShutdownList).Items = append(list.(*resource.NodeShutdownList).Items, *record.DeepCopy())
	}
	return nil
}

func (w *world) Create(ctx context.Context, object client.Object, _ ...client.CreateOption) error {
	return w.Update(ctx, object)
}

func (w *world) Update(_ context.Context, object client.Object, _ ...client.UpdateOption) error {
	return w.write(func() error {
		if before := w.records[object.GetName()]; before != nil && before.ResourceVersion != object.GetResourceVersion() {
			return apierrors.NewConflict(corev1.Resource("nodeshutdowns"), object.GetName(), nil)
		}
		w.version++
		object.SetResourceVersion(fmt.Sprint(w.version))
		var stored resource.NodeShutdown // times lose their fractions on the way
		w.records[object.GetName()] = &stored
		return json.Unmarshal(kube.Encode(object), &stored)
	})
}

func (w *world) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.machine(key.Name).node.DeepCopyInto(object.(*corev1.Node))
	return nil
}

func (w *world) Patch(_ context.Context, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
	return w.write(func() error {
		w.machine(object.GetName()).node = object.(*corev1.Node)
		return nil
	})
}

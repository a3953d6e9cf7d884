package turns

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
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
	rolls     []*resource.Roll
	version   int
	// byNode is nil after any change to which pods are where.
	byNode  map[string][]*corev1.Pod
	spreads bool
	// noController leaves the nodes to the test.
	noController bool
	// fails, if set, picks the writes that fail, and says whether each lands all the same.
	fails    func() (fails, lands bool)
	server   string
	bootTime time.Duration
	// autoscaled only says that the cluster autoscaler runs.
	autoscaled bool
	// interrupted has the Jobs' pods that a fence has stopped.
	interrupted []string
	// harm has what was lost, and mostOut how many nodes were stopping or off at once.
	harm    map[string]bool
	mostOut int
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
		Snapshot: func(context.Context) Snapshot { return snapshot{w} }, Stages: gauges("stage"),
		Rolls: RollMetrics{gauges("roll", "phase"), gauges("roll", "state"), gauges("roll")},
	}
}

func gauges(labels ...string) *prometheus.GaugeVec {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "test"}, labels)
}

func (w *world) machine(name string) *machine {
	if i := slices.IndexFunc(w.machines, func(m *machine) bool { return m.node.Name == name }); i >= 0 {
		return w.machines[i]
	}
	return &machine{}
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
		if w.machine(w.server).phase != off && !w.noController {
			_, err := w.queue.Reconcile(w.t.Context(), reconcile.Request{})
			require.NoError(w.t, err)
		}
		synctest.Wait()
		out := 0
		for _, m := range w.machines {
			if m.step(w); m.phase == stopping || m.phase == off || m.isBroken() {
				out++
			}
		}
		w.mostOut = max(w.mostOut, out)
		for _, l := range w.workloads {
			if w.reconcile(l); l.runs == 0 && !l.daemon && l.ready() < l.needs {
				w.harm[l.name] = true
			}
		}
	}
}

func (w *world) pod(uid types.UID) *corev1.Pod {
	pods := snapshot{w}.PodsIn("")
	return pods[slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == uid })]
}

func (w *world) loadOf(pod *corev1.Pod) *workload {
	return w.workloads[slices.IndexFunc(w.workloads, func(l *workload) bool { return slices.Contains(l.pods, pod) })]
}

func (w *world) surge(_ context.Context, seen *corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	pod := w.pod(seen.UID)
	pod.Annotations[api.SurgedAnnotation] = string(kube.Encode(podspec.Surge{Hash: "h", ReplicaSet: pod.OwnerReferences[0].Name, ReplicaSetUID: "u", Workload: podspec.Workload(pod), Ready: w.loadOf(pod).replicas, ForTurn: true}))
	pod.OwnerReferences[0].Controller = new(false)
}

func (w *world) evict(_ context.Context, seen *corev1.Pod) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	pod := w.pod(seen.UID)
	if o := w.loadOf(pod).operator; o != nil && o.webhook != nil {
		if err := o.webhook(pod); err != nil {
			return fmt.Errorf("%w: %w", kube.ErrNotNow, err)
		}
	}
	for _, b := range (snapshot{w}).Budgets("") {
		if podspec.IsReady(pod) && b.Status.DisruptionsAllowed == 0 && labels.SelectorFromSet(b.Spec.Selector.MatchLabels).Matches(labels.Set(pod.Labels)) {
			return fmt.Errorf("%w: %w", kube.ErrNotNow, kube.Standing{Name: b.Name, Needs: b.Status.DesiredHealthy, Has: b.Status.CurrentHealthy})
		}
	}
	terminate(pod)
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
	if rolls, ok := list.(*resource.RollList); ok {
		for _, r := range w.rolls {
			rolls.Items = append(rolls.Items, *r.DeepCopy())
		}
		return nil
	}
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

func (w *world) Status() client.SubResourceWriter { return rollStatus{world: w} }

type rollStatus struct {
	client.SubResourceWriter
	world *world
}

func (s rollStatus) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	w := s.world
	return w.write(func() error {
		i := slices.IndexFunc(w.rolls, func(r *resource.Roll) bool {
			return r.Name == object.GetName() && r.ResourceVersion == object.GetResourceVersion()
		})
		if i < 0 {
			return apierrors.NewConflict(corev1.Resource("rolls"), object.GetName(), nil)
		}
		w.version++
		object.SetResourceVersion(fmt.Sprint(w.version))
		*w.rolls[i] = resource.Roll{}
		return json.Unmarshal(kube.Encode(object), w.rolls[i])
	})
}

// apply creates a Roll. What it returns follows the stored one.
func (w *world) apply(spec resource.RollSpec) *resource.Roll {
	r := &resource.Roll{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("roll-", len(w.rolls)+1), CreationTimestamp: metav1.Now()}}
	w.rolls = append(w.rolls, r)
	w.edit(r, func(s *resource.RollSpec) { *s = spec })
	return r
}

func (w *world) edit(r *resource.Roll, change func(*resource.RollSpec)) {
	change(&r.Spec)
	w.version++
	if r.Generation, r.ResourceVersion = r.Generation+1, fmt.Sprint(w.version); w.queue != nil {
		w.queue.rolls.current.Store(false)
	}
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

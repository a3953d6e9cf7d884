package shutdown

import (
	"context"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"google.golang.org/grpc/test/bufconn"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/fakecri"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/state"
	"github.com/winddown-dev/winddown/test/actors"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a node in virtual time: the embedded runtime, a host that notes what is
// done to it, and one life of the agent after another.
type world struct {
	t       testing.TB
	t0      time.Time
	runtime fakecri.Runtime
	// host and manager are those of the agent's present life, and crash ends it.
	host     Host
	settings Settings
	manager  *Manager
	life     *life
	witness

	mu       sync.Mutex
	listener *bufconn.Listener
	restarts int // of the runtime
	pods     []*corev1.Pod
	calls    []string
	// faults has, by the start of a call's note, its error. errHang blocks.
	faults       map[string]error
	mounts       map[string]bool // by pod
	allInOne     bool
	breached     bool
	stopping     bool
	observing    bool
	userspace    string
	mendDisk     func()
	shownStopped []string
	published    published
	mischief
	neighbours
}

// inWorld runs test on each signal path.
func inWorld(t *testing.T, test func(*testing.T, *world)) {
	for _, path := range []api.SignalPath{api.OverCRI, api.Direct} {
		t.Run(string(path), func(t *testing.T) { onPath(t, path, test) })
	}
}

// onPath runs test, lets the node come to rest, and checks the promises.
func onPath(t *testing.T, path api.SignalPath, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, path)
		defer w.close()
		synctest.Wait()
		w.take()
		test(t, w)
		w.rest()
		assert.NoError(t, w.evidence().Check())
	})
}

func newWorld(tb testing.TB, path api.SignalPath) *world {
	w := &world{t: tb, t0: time.Now(), faults: map[string]error{}, mounts: map[string]bool{}, witness: newWitness(), neighbours: newNeighbours(), mendDisk: func() {}}
	w.published.events = map[string]string{}
	w.serve()
	w.settings = Settings{Policy: graph.Default(), Predict: findings.OfShutdown, Resume: true, Release: true, StateDir: memoryDir(tb), RunDir: memoryDir(tb), Log: zap.NewNop()}
	w.settings.Policy.Replace = api.ReplaceAfter // see inCluster
	if path == api.Direct {
		w.host.Containers.Processes = w
	}
	w.startAgent()
	return w
}

// memoryDir is like /run, where there is such a thing: a disk's syncs would be most of a test's time.
func memoryDir(tb testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "winddown") //nolint:usetesting // it has to be there
	if err != nil {
		return tb.TempDir()
	}
	tb.Cleanup(func() { assert.NoError(tb, os.RemoveAll(dir)) })
	return dir
}

func (w *world) close() {
	w.mendDisk()
	w.crash()
	w.runtime.Stop()
}

func (w *world) do(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) serve() {
	l := bufconn.Listen(1 << 16)
	w.runtime.Serve(l)
	w.do(func() { w.listener, w.restarts = l, w.restarts+1 })
}

func (w *world) dial(ctx context.Context, _ string) (net.Conn, error) {
	var l *bufconn.Listener
	w.do(func() { l = w.listener })
	return l.DialContext(ctx)
}

// hangDisk has every operation on dir block, until the world comes to rest.
func (w *world) hangDisk(dir string) {
	mended := make(chan struct{})
	w.mendDisk = sync.OnceFunc(func() { close(mended) })
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = state.Do(ctx, dir, func() error { <-mended; return nil })
}

// reconfigure restarts the agent with other settings.
func (w *world) reconfigure(change func(*Settings)) {
	w.crash()
	change(&w.settings)
	w.startAgent()
	synctest.Wait()
	w.take()
}

// rest mends the faults, calls off what is under way, and waits for stragglers.
func (w *world) rest() {
	w.mendDisk()
	w.do(func() { w.faults, w.stopping, w.mischief = map[string]error{}, false, mischief{} })
	if w.life.dead.Load() || w.observing {
		w.observing = false
		w.crash()
		w.startAgent()
	}
	if w.manager.Cancel() == nil && w.isFenced() { // the system was going down, so only its next boot would undo
		w.crash()
		w.startAgent()
	}
	var longest time.Duration
	for _, pod := range w.started {
		longest = max(longest, time.Duration(*pod.Spec.TerminationGracePeriodSeconds)*time.Second)
	}
	time.Sleep(longest + time.Minute)
}

func (w *world) run(pod *corev1.Pod) *corev1.Pod {
	pod.UID = types.UID(pod.Name)
	if hasService(pod) && pod.Status.Conditions == nil {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	w.runtime.Start(pod)
	w.do(func() { w.pods, w.started = append(w.pods, pod), append(w.started, pod) })
	return pod
}

// edit changes a pod in the API server.
func (w *world) edit(name string, change func(*corev1.Pod)) {
	w.do(func() { w.change(name, change) })
}

// change is edit with the lock held.
func (w *world) change(name string, change func(*corev1.Pod)) {
	if i := slices.IndexFunc(w.pods, func(p *corev1.Pod) bool { return p.Name == name }); i >= 0 {
		w.pods[i] = w.pods[i].DeepCopy()
		change(w.pods[i])
	}
}

func (w *world) cluster() (pods []*corev1.Pod, synced bool) {
	w.do(func() { pods = slices.Clone(w.pods) })
	return pods, true
}

func (w *world) begin(cause api.Cause, budget time.Duration) *journal.Journal {
	return w.pull(Trigger{Cause: cause, GoingDown: cause != api.Command, Budget: budget})
}

func (w *world) pull(trigger Trigger) *journal.Journal {
	trigger.Hold = 10 * time.Minute
	r, err := w.manager.Start(w.t.Context(), trigger)
	require.NoError(w.t, err)
	return r
}

func (w *world) shutDown(budget time.Duration) api.Document {
	return w.finish(Trigger{Cause: api.Command, Budget: budget})
}

func (w *world) finish(trigger Trigger) api.Document {
	r := w.pull(trigger)
	<-r.Done()
	return r.Report()
}

// story is what a pod's containers saw, as in "app signal 2s, app exit 3s".
func (w *world) story(pod string) string {
	words := map[string]string{actors.Hook: "hook", actors.Term: "signal", actors.Exit: "exit", actors.Last: "killed"}
	var steps []string
	for _, e := range actors.EmbeddedLog(&w.runtime, pod) {
		steps = append(steps, e.Container+" "+words[e.What]+" "+e.At.Sub(w.t0).Round(time.Millisecond).String())
	}
	return strings.Join(steps, ", ")
}

// take returns the calls since it was last asked.
func (w *world) take() (calls []string) {
	w.do(func() { calls, w.calls = w.calls, nil })
	return calls
}

func (w *world) fault(call string, err error) { w.do(func() { w.faults[call] = err }) }

func (w *world) Uptime() time.Duration { return time.Hour + time.Since(w.t0) }

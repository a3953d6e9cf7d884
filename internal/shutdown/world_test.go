package shutdown

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/cluster"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/embedded"
	"github.com/winddown-dev/winddown/internal/inventory"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/runtime"
	"github.com/winddown-dev/winddown/test/actors"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a node in virtual time: the embedded runtime, and a host that notes
// what is done to it.
type world struct {
	t       testing.TB
	t0      time.Time
	runtime embedded.Runtime
	node    *Node
	manager *Manager
	crash   func()

	mu    sync.Mutex
	pods  []*corev1.Pod
	calls []string
	// faults has, by the start of a call's note, its error. errHang blocks.
	faults   map[string]error
	mounts   map[string]bool // by pod
	allInOne bool
	breached bool
	stopping bool
}

var errHang = errors.New("hang")

// inWorld runs test on each signal path.
func inWorld(t *testing.T, test func(*testing.T, *world)) {
	for _, path := range []report.SignalPath{report.OverCRI, report.Direct} {
		t.Run(string(path), func(t *testing.T) { onPath(t, path, test) })
	}
}

func onPath(t *testing.T, path report.SignalPath, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, path)
		defer w.close()
		synctest.Wait()
		w.take()
		test(t, w)
	})
}

func newWorld(tb testing.TB, path report.SignalPath) *world {
	w := &world{t: tb, t0: time.Now(), faults: map[string]error{}, mounts: map[string]bool{}}
	l := bufconn.Listen(1 << 20)
	w.runtime.Serve(l)
	client, err := runtime.Dial("embedded", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) }))
	require.NoError(tb, err)
	settings := config.New()
	settings.StateDir, settings.RunDir = tb.TempDir(), tb.TempDir()
	w.node = NewNode(client, settings, zap.NewNop())
	w.node.Host, w.node.Pods, w.node.uptime = Host{w, w, w, w}, inventory.New(client, inventory.Sources{API: w.api}, zap.NewNop()).Refresh, w.Uptime
	if path == report.Direct {
		w.node.Processes = &w.runtime
	}
	w.startAgent()
	return w
}

func (w *world) close() {
	w.crash()
	require.NoError(w.t, w.node.Runtime.Close())
	w.runtime.Stop()
}

func (w *world) startAgent() {
	ctx, cancel := context.WithCancel(w.t.Context())
	manager := NewManager(w.node, true)
	var wg sync.WaitGroup
	wg.Go(func() { w.node.Exits.Run(ctx) })
	wg.Go(func() { manager.Run(ctx) })
	w.manager, w.crash = manager, func() { cancel(); wg.Wait() }
}

func (w *world) run(pod *corev1.Pod) *corev1.Pod {
	pod.UID = types.UID(pod.Name)
	w.runtime.Start(pod)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pods = append(w.pods, pod)
	return pod
}

func (w *world) api() ([]*corev1.Pod, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.pods), true
}

func (w *world) begin(cause report.Cause, budget time.Duration) *Run {
	r, err := w.manager.Start(w.t.Context(), Request{Cause: cause, Budget: budget, Hold: 10 * time.Minute})
	require.NoError(w.t, err)
	return r
}

func (w *world) shutDown(budget time.Duration) report.Document {
	r := w.begin(report.Command, budget)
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
func (w *world) take() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	calls := w.calls
	w.calls = nil
	return calls
}

func (w *world) fault(call string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults[call] = err
}

func (w *world) note(ctx context.Context, call string) (err error) {
	w.mu.Lock()
	w.calls = append(w.calls, call)
	for prefix, fault := range w.faults {
		if strings.HasPrefix(call, prefix) {
			err = fault
		}
	}
	w.mu.Unlock()
	if errors.Is(err, errHang) {
		<-ctx.Done()
		return ctx.Err()
	}
	return err
}

func (w *world) Cordon(ctx context.Context) (bool, error) { return true, w.note(ctx, "cordon") }
func (w *world) Restore(ctx context.Context) error        { return w.note(ctx, "restore") }
func (*world) RenewLease(context.Context) error           { return nil }

func (w *world) WriteReceipt(ctx context.Context, r cluster.Receipt) error {
	return w.note(ctx, "receipt "+strings.Join(r.Pods, ","))
}

func (w *world) WriteEvent(context.Context, cluster.Event) error { return nil }

// Selected puts the pods that declare a port behind a Service.
func (w *world) Selected(context.Context, string) (map[types.UID]bool, error) {
	pods, _ := w.api()
	selected := map[types.UID]bool{}
	for _, pod := range pods {
		selected[pod.UID] = len(pod.Spec.Containers[0].Ports) > 0
	}
	return selected, nil
}

func (w *world) MarkNotReady(ctx context.Context, pod cluster.Ref, closeGate bool) error {
	return w.note(ctx, "not-ready "+pod.Name+map[bool]string{true: " and its gate"}[closeGate])
}

func (w *world) SetCondition(ctx context.Context, pod cluster.Ref, c cluster.Condition) error {
	return w.note(ctx, fmt.Sprintf("set %s %s=%t", pod.Name, filepath.Base(string(c.Type)), c.Holds))
}

func (w *world) ReopenGate(ctx context.Context, pod cluster.Ref, _ string) error {
	return w.note(ctx, "reopen "+pod.Name)
}

func (w *world) Evict(ctx context.Context, pod cluster.Ref) error {
	return w.note(ctx, "evict "+pod.Name)
}

func (w *world) AwaitUnlisted(ctx context.Context, _ string, pods []types.UID) ([]types.UID, error) {
	if err := w.note(ctx, "unlisted"); err != nil {
		return pods, err
	}
	return nil, nil
}

func (w *world) Fail(ctx context.Context, pod cluster.Ref) error {
	return w.note(ctx, "fail "+pod.Name)
}

func (w *world) Delete(ctx context.Context, pod cluster.Ref) error {
	return w.note(ctx, "delete "+pod.Name)
}
func (w *world) OtherNodeReady(ctx context.Context) error { return w.note(ctx, "other-node") }

func (*world) ClaimIsLocal(_ context.Context, _, name string) (bool, error) {
	return name == "local", nil
}

func (*world) Objections(context.Context, string, []*corev1.Pod) ([]string, error) { return nil, nil }

func (w *world) AllInOne(context.Context) bool { return w.allInOne }
func (w *world) Breached(context.Context) bool { return w.breached }

func (w *world) Pause(ctx context.Context, _ time.Time) (string, error) {
	return "", w.note(ctx, "pause")
}
func (*world) Keep(context.Context)               {}
func (w *world) Retire(ctx context.Context) error { return w.note(ctx, "retire") }
func (w *world) Lift(ctx context.Context) error   { return w.note(ctx, "lift") }

func (w *world) Unmount(ctx context.Context, uid string) (int, error) {
	if point, _ := w.Remaining([]string{uid}); point == "" {
		return 0, nil
	}
	err := w.note(ctx, "unmount "+uid)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.mounts[uid] = err != nil
	return 1, err
}

func (w *world) Remaining(uids []string) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i := slices.IndexFunc(uids, func(uid string) bool { return w.mounts[uid] }); i >= 0 {
		return "/mnt/" + uids[i], nil
	}
	return "", nil
}

func (w *world) Stopping(context.Context) (bool, error) { return w.stopping, nil }
func (*world) BootID() string                           { return "boot" }
func (w *world) Uptime() time.Duration                  { return time.Hour + time.Since(w.t0) }

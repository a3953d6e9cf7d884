// Package contract is what winddown relies on in a container runtime. The one
// suite runs against the embedded runtime and against real containerd.
package contract

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/runtime"
	"github.com/winddown-dev/winddown/test/actors"
)

// patience is far more than any step takes. Only a failing test waits for it.
const patience = time.Minute

// Subject is a runtime under test.
type Subject struct {
	Socket string
	// Start returns once pod's containers are running.
	Start   func(t *testing.T, pod *corev1.Pod)
	Log     func(pod string) actors.Log
	Restart func(t *testing.T)
}

// fixture is a running pod with one container.
type fixture struct {
	Subject
	client  *runtime.Client
	sandbox runtime.Sandbox
	id      string
}

// Run checks s.
func Run(t *testing.T, s Subject) {
	client, err := runtime.Dial(s.Socket)
	require.NoError(t, err)
	defer client.Close()
	for _, c := range []struct {
		name, exits string
		check       func(*testing.T, fixture)
	}{
		{"lists-what-the-kubelet-recorded", "0s", lists},
		{"stop-signals-and-waits", "200ms", stopSignals},
		{"stop-kills-at-the-timeout", "never", stopKills},
		{"cancelled-stop-never-kills-and-signals-once", "never", cancelledStop},
		{"sandbox-stop-kills-at-once", "never", sandboxStop},
		{"exec", "0s", exec},
		{"exits-are-seen", "0s", exits},
		{"only-ended-containers-are-removed", "0s", remove},
		{"stop-rides-out-a-restart", "never", restart},
	} {
		t.Run(c.name, func(t *testing.T) {
			s.Start(t, actors.Pod(c.name, 7, actors.Main("app", c.exits).ExecHook("1s")))
			f := fixture{Subject: s, client: client}
			f.sandbox = f.find(t, c.name)
			f.id = f.sandbox.Containers[0].ID
			c.check(t, f)
		})
	}
}

func (f fixture) find(t *testing.T, name string) runtime.Sandbox {
	sandboxes, err := f.client.Sandboxes(t.Context())
	require.NoError(t, err)
	i := slices.IndexFunc(sandboxes, func(s runtime.Sandbox) bool { return s.Name == name })
	require.GreaterOrEqual(t, i, 0)
	return sandboxes[i]
}

func (f fixture) log() actors.Log { return f.Log(f.sandbox.Name) }

func (f fixture) awaitSignal(t *testing.T) {
	require.Eventually(t, func() bool { return f.log().Has("app", actors.Term) }, patience, 10*time.Millisecond)
}

func (f fixture) stop(t *testing.T, timeout time.Duration) int32 {
	code, err := f.client.StopContainer(t.Context(), f.id, timeout)
	assert.NoError(t, err)
	return code
}

func (f fixture) status(t *testing.T) runtime.Status {
	status, err := f.client.Status(t.Context(), f.id)
	require.NoError(t, err)
	return status
}

func lists(t *testing.T, f fixture) {
	assert.True(t, f.sandbox.Ready)
	assert.Equal(t, "default", f.sandbox.Namespace)
	assert.Equal(t, f.sandbox.Name, f.sandbox.Labels["app"])
	var pod corev1.Pod
	podspec.AddRecorded(&pod, "app", f.sandbox.Containers[0].Annotations)
	assert.Equal(t, 7*time.Second, podspec.Grace(&pod))
	assert.NotNil(t, podspec.PreStop(&pod.Spec.Containers[0]).Exec)

	network, err := f.client.Network(t.Context(), f.sandbox.ID)
	require.NoError(t, err)
	assert.NotEmpty(t, network.IPs)
	assert.False(t, network.Host)
}

func stopSignals(t *testing.T, f fixture) {
	assert.Zero(t, f.stop(t, patience))
	assert.Zero(t, f.stop(t, patience), "a second stop succeeds at once")
	assert.Equal(t, []string{"app " + actors.Term, "app exit"}, f.log().Only(actors.Hook, actors.Term, actors.Exit))

	code, err := f.client.StopContainer(t.Context(), "0123456789abcdef", time.Second)
	require.NoError(t, err)
	assert.EqualValues(t, runtime.ExitUnknown, code)
}

func stopKills(t *testing.T, f fixture) {
	began := time.Now()
	assert.EqualValues(t, 137, f.stop(t, time.Second))
	assert.GreaterOrEqual(t, f.status(t).FinishedAt.Sub(began), time.Second)
}

func cancelledStop(t *testing.T, f fixture) {
	const timeout = 3 * time.Second
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		_, err := f.client.StopContainer(ctx, f.id, timeout)
		assert.Error(t, err)
	})
	f.awaitSignal(t)
	cancel()
	wg.Wait()
	time.Sleep(timeout + 500*time.Millisecond)
	assert.True(t, f.status(t).Running)

	assert.EqualValues(t, 137, f.stop(t, time.Second))
	assert.Len(t, f.log().Only(actors.Term), 1)
}

func sandboxStop(t *testing.T, f fixture) {
	require.ErrorIs(t, f.client.StopSandbox(t.Context(), f.sandbox.ID), runtime.ErrRunning)
	assert.True(t, f.status(t).Running)

	conn, err := grpc.NewClient("unix://"+f.Socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()
	_, err = cri.NewRuntimeServiceClient(conn).StopPodSandbox(t.Context(), &cri.StopPodSandboxRequest{PodSandboxId: f.sandbox.ID})
	require.NoError(t, err)
	assert.EqualValues(t, 137, f.status(t).ExitCode)
	assert.Empty(t, f.log().Only(actors.Term))

	require.NoError(t, f.client.StopSandbox(t.Context(), f.sandbox.ID))
	assert.False(t, f.find(t, f.sandbox.Name).Ready)
	network, err := f.client.Network(t.Context(), f.sandbox.ID)
	require.NoError(t, err)
	assert.Empty(t, network.IPs)
}

func exec(t *testing.T, f fixture) {
	run := func(timeout time.Duration, command ...string) (int32, error) {
		code, _, err := f.client.Exec(t.Context(), f.id, command, timeout)
		return code, err
	}
	for command, want := range map[string]int32{"true": 0, "false": 1} {
		code, err := run(0, command)
		require.NoError(t, err)
		assert.Equal(t, want, code)
	}
	_, err := run(time.Second, "sleep", "600")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = run(0, "no-such-program")
	require.ErrorContains(t, err, "not found")
	f.stop(t, patience)
	_, err = run(0, "true")
	require.Error(t, err, "the container has ended")
}

func exits(t *testing.T, f fixture) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	watcher := runtime.NewExits(f.client)
	wg.Go(func() { watcher.Run(ctx) })

	seen := make(chan error)
	wait := func() {
		code, err := watcher.Wait(ctx, f.id)
		assert.Zero(t, code, "that is the exec's exit code")
		seen <- err
	}
	wg.Go(wait)
	_, _, err := f.client.Exec(ctx, f.id, []string{"false"}, 0)
	require.NoError(t, err)
	f.stop(t, patience)
	require.NoError(t, <-seen)
	wg.Go(wait)
	require.NoError(t, <-seen, "an exit from before the wait counts")
}

func remove(t *testing.T, f fixture) {
	require.ErrorIs(t, f.client.RemoveContainer(t.Context(), f.id), runtime.ErrRunning)
	f.stop(t, patience)
	require.NoError(t, f.client.RemoveContainer(t.Context(), f.id))
	assert.Empty(t, f.find(t, f.sandbox.Name).Containers)
}

func restart(t *testing.T, f fixture) {
	const timeout = 4 * time.Second
	began := time.Now()
	var wg sync.WaitGroup
	wg.Go(func() { assert.EqualValues(t, 137, f.stop(t, timeout)) })
	f.awaitSignal(t)
	f.Restart(t)
	wg.Wait()
	assert.Len(t, f.log().Only(actors.Term), 1)
	assert.GreaterOrEqual(t, f.status(t).FinishedAt.Sub(began), timeout)
}

package runtime

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	eventtypes "github.com/containerd/containerd/api/events"
	"github.com/containerd/containerd/api/services/events/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	pollInterval = 200 * time.Millisecond
	// pollsPerSweep thins the polling out while events arrive. It then only
	// catches records, and exits from before a wait began.
	pollsPerSweep = 3
	pollTimeout   = 5 * time.Second
)

// Exits learns when containers end. containerd's own task events tell it
// before CRI has finished its bookkeeping; with any other runtime it polls.
//
// It does not use CRI's GetContainerEvents, where a second reader steals the
// kubelet's events (containerd 1.7) and a slow one blocks the runtime (2.x).
type Exits struct {
	client     *Client
	subscribed atomic.Bool
	changed    chan struct{}
	wanted     chan struct{} // receives when a wait begins

	mu      sync.Mutex
	waiters map[awaited][]chan int32
}

// awaited is a container's end or, which on a busy node comes much later, CRI's record of it.
type awaited struct {
	id     string
	record bool
}

// NewExits returns an Exits, which learns nothing unless [Exits.Run] runs.
func NewExits(client *Client) *Exits {
	return &Exits{client: client, changed: make(chan struct{}, 1), wanted: make(chan struct{}, 1), waiters: map[awaited][]chan int32{}}
}

// Run watches the runtime until ctx ends.
func (e *Exits) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		for status.Code(e.subscribe(ctx)) != codes.Unimplemented && sleep(ctx, time.Second) == nil {
			continue
		}
	})
	for n := 0; sleep(ctx, pollInterval) == nil; n++ {
		if (!e.subscribed.Load() || n%pollsPerSweep == 0) && !e.poll(ctx) {
			select {
			case <-e.wanted:
				n = -1
			case <-ctx.Done():
			}
		}
	}
}

// Changed receives after a container has started or ended, and after live has
// changed. live says whether the runtime tells of those things at present.
func (e *Exits) Changed() (changed <-chan struct{}, live bool) { return e.changed, e.subscribed.Load() }

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Wait returns a container's exit code once it has ended.
func (e *Exits) Wait(ctx context.Context, id string) (exitCode int32, err error) {
	return e.wait(ctx, awaited{id: id})
}

// AwaitRecord returns once CRI itself shows that a container has ended. If that takes
// long, the runtime is busy, so the wait is left to the one poll that serves all.
func (e *Exits) AwaitRecord(ctx context.Context, id string) error {
	for pause := 10 * time.Millisecond; pause < pollInterval; pause *= 2 {
		if s, err := e.client.Status(ctx, id); err == nil && !s.Running {
			return nil
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
	_, err := e.wait(ctx, awaited{id, true})
	return err
}

func (e *Exits) wait(ctx context.Context, a awaited) (exitCode int32, err error) {
	exit := make(chan int32, 1)
	e.mu.Lock()
	e.waiters[a] = append(e.waiters[a], exit)
	e.mu.Unlock()
	nudge(e.wanted)
	select {
	case code := <-exit:
		return code, nil
	case <-ctx.Done():
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.waiters[a] = slices.DeleteFunc(e.waiters[a], func(c chan int32) bool { return c == exit }); len(e.waiters[a]) == 0 {
		delete(e.waiters, a)
	}
	return 0, ctx.Err()
}

func (e *Exits) announce(a awaited, code int32) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, exit := range e.waiters[a] {
		exit <- code
	}
	delete(e.waiters, a)
}

func (e *Exits) subscribe(ctx context.Context) error {
	filter := `topic~="^/tasks/(start|exit|delete)$",namespace=="` + containerdNamespace + `"`
	stream, err := events.NewEventsClient(e.client.conn).Subscribe(ctx, &events.SubscribeRequest{Filters: []string{filter}}, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	e.subscribed.Store(true)
	defer nudge(e.changed)
	defer e.subscribed.Store(false)
	for {
		envelope, err := stream.Recv()
		if err != nil {
			return err
		}
		if envelope.GetTopic() == "/tasks/exit" {
			// An exec's exit has the container's ID too, but another ID of its own.
			var exit eventtypes.TaskExit
			if proto.Unmarshal(envelope.GetEvent().GetValue(), &exit) != nil || exit.GetID() != exit.GetContainerID() {
				continue
			}
			e.announce(awaited{id: exit.GetID()}, int32(exit.GetExitStatus()))
		}
		nudge(e.changed)
	}
}

// poll leaves errors to the next poll: the runtime may be restarting. It is false
// if nobody waits.
func (e *Exits) poll(ctx context.Context) bool {
	e.mu.Lock()
	waiters := maps.Clone(e.waiters)
	e.mu.Unlock()
	if len(waiters) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	list, err := e.client.cri.ListContainers(ctx, &cri.ListContainersRequest{})
	if err != nil {
		return true
	}
	running := map[string]bool{}
	for _, c := range list.GetContainers() {
		running[c.GetId()] = alive(c.GetState())
	}
	for a := range waiters {
		if running[a.id] {
			continue
		}
		if s, err := e.client.Status(ctx, a.id); err == nil && !s.Running {
			e.announce(a, s.ExitCode)
		}
	}
	return true
}

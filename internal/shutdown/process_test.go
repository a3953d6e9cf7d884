package shutdown

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/node/pidfd"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
	"github.com/winddown-dev/winddown/runtime"
)

// mischief is what goes wrong in a world, besides the faults of single calls.
type mischief struct {
	// killAt has the steps at which the agent is killed. There is a step before and after
	// each journal write, runtime call, direct signal and call to the host.
	killAt []int
	steps  int
	// fullAt is the step from which the disk is full, if positive.
	fullAt int
	// failedStops is how many calls to StopContainer fail, every other one after its signal.
	failedStops int
	// frozen has every call to the runtime hang.
	frozen bool
	// floods makes the output of every exec too much to take.
	floods bool
	// recordsLagUntil is when CRI first shows that any container has ended.
	recordsLagUntil time.Time
	// apiTakes delays each call to the API server, and apiSays may refuse it.
	apiTakes time.Duration
	apiSays  func() error
	// skew is how far the agent's wall clock is ahead of the others.
	skew time.Duration
}

// life is one process of the agent. Once it is dead, nothing that it does has effect.
type life struct {
	*world
	born   time.Time
	dead   atomic.Bool
	died   chan struct{}
	cancel context.CancelFunc
	wg     sync.WaitGroup
	// runtimePID is that of the runtime to which it last connected.
	runtimePID atomic.Int32
}

var errDead = errors.New("the agent is dead")

func (w *world) startAgent() {
	ctx, cancel := context.WithCancel(context.Background())
	l := &life{world: w, born: time.Now(), died: make(chan struct{}), cancel: cancel}
	client, err := runtime.Dial("embedded", grpc.WithContextDialer(w.dial), grpc.WithUnaryInterceptor(l.call))
	require.NoError(w.t, err)
	containers := podstop.NewContainers(client, w.settings.RunDir, w.settings.Log)
	containers.Processes, containers.Marks.Uptime, containers.RuntimePID = w.host.Containers.Processes, w.Uptime, func() int { return int(l.runtimePID.Load()) }
	host := Host{containers, inventory.New(client, inventory.Sources{API: w.cluster}, w.settings.Log).Refresh, l, l, l, l, w.userspace}
	settings := w.settings
	settings.Enforce = !w.observing
	manager := newManager(host, settings, l.store)
	w.do(func() { w.host, w.life, w.manager = host, l, manager })
	l.wg.Go(func() { containers.Exits.Run(ctx) })
	l.wg.Go(func() { manager.Run(ctx) })
}

// crash kills the agent, if nothing else has, and waits for its goroutines.
func (w *world) crash() {
	w.life.kill()
	w.life.wg.Wait()
	_ = w.host.Containers.Runtime.Close() // it may be closed already
}

func (l *life) kill() {
	if l.dead.CompareAndSwap(false, true) {
		l.cancel()
		close(l.died)
	}
}

// step is false once the agent is dead.
func (l *life) step() bool {
	l.do(func() {
		if !l.dead.Load() {
			if l.steps++; slices.Contains(l.killAt, l.steps) {
				l.kill()
			}
		}
	})
	return !l.dead.Load()
}

func (l *life) effect(f func() error) error {
	if !l.step() {
		return errDead
	}
	if err := f(); l.step() {
		return err
	}
	return errDead
}

func (l *life) store(r journal.Record) error {
	file := journal.FileIn(l.settings.RunDir)
	return l.effect(func() error {
		var full bool
		l.do(func() { full = l.fullAt > 0 && l.steps >= l.fullAt })
		l.saw(r.Event)
		err := file.Append(r)
		if info, _ := os.Stat(string(file)); full && info != nil { // the entry is cut short
			return errors.Join(syscall.ENOSPC, os.Truncate(string(file), info.Size()-5))
		}
		return err
	})
}

// call stands between the agent and the runtime.
func (l *life) call(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return l.effect(func() error {
		var m mischief
		l.do(func() {
			if m = l.mischief; method == cri.RuntimeService_StopContainer_FullMethodName {
				l.failedStops = max(0, l.failedStops-1)
			}
		})
		if m.frozen {
			<-ctx.Done()
			return status.FromContextError(ctx.Err()).Err()
		}
		if method == cri.RuntimeService_StopContainer_FullMethodName && m.failedStops > 0 {
			if m.failedStops%2 == 1 {
				brief, cancel := context.WithTimeout(ctx, time.Millisecond)
				defer cancel()
				if err := invoke(brief, method, request, reply, conn, options...); status.Code(err) == codes.Unavailable {
					return err
				}
			}
			return status.Error(codes.Unknown, "ttrpc: closed")
		}
		began := time.Now()
		err := invoke(ctx, method, request, reply, conn, options...)
		if err == nil {
			l.do(func() { l.runtimePID.Store(int32(l.restarts)) })
		}
		if err == nil {
			m.distort(reply)
		}
		if method == cri.RuntimeService_ExecSync_FullMethodName && m.floods && err == nil && time.Since(began) > 0 {
			return status.Error(codes.ResourceExhausted, "received message larger than max")
		}
		return err
	})
}

func (m mischief) distort(reply any) {
	lags := time.Now().Before(m.recordsLagUntil)
	switch reply := reply.(type) {
	case *cri.ContainerStatusResponse:
		if reply.Status.FinishedAt += m.skew.Nanoseconds(); lags {
			reply.Status.State = cri.ContainerState_CONTAINER_RUNNING
		}
	case *cri.ListContainersResponse:
		for _, c := range reply.GetContainers() {
			if lags {
				c.State = cri.ContainerState_CONTAINER_RUNNING
			}
		}
	}
}

// Open is the direct path of the agent's present life.
func (w *world) Open(ctx context.Context, id string) (pidfd.Process, error) {
	p := mortalProcess{id: id}
	if w.do(func() { p.life = w.life }); p.life.dead.Load() {
		return nil, errDead
	}
	var err error
	if p.Process, err = w.runtime.Open(ctx, id); err != nil {
		return nil, err
	}
	return p, nil
}

type mortalProcess struct {
	pidfd.Process
	life *life
	id   string
}

func (p mortalProcess) Kill() error { return p.life.effect(p.Process.Kill) }

// Signal does not fail for the dead, or they would go on to drop their mark.
func (p mortalProcess) Signal() error {
	if err := p.life.effect(p.Process.Signal); !errors.Is(err, errDead) {
		return err
	}
	p.life.cutOff(p.id)
	return nil
}

package kube

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// election is one Lease in memory, and those who stand for it.
type election struct {
	t       *testing.T
	mu      sync.Mutex
	lease   *coordinationv1.Lease
	version int
	leader  string
}

// link is one candidate's way to the Lease. While it is cut, calls hang.
type link struct {
	*election
	cut  atomic.Bool
	stop func()
}

func (l *link) Get(ctx context.Context, name string) (*coordinationv1.Lease, error) {
	if l.cut.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	defer time.Sleep(time.Millisecond) // so that candidates read the same version
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lease == nil {
		return nil, apierrors.NewNotFound(coordinationv1.Resource("leases"), name)
	}
	return l.lease.DeepCopy(), nil
}

func (l *link) Create(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	return l.Update(ctx, lease.Name, lease)
}

func (l *link) Update(_ context.Context, name string, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lease != nil && l.lease.ResourceVersion != lease.ResourceVersion {
		return nil, apierrors.NewConflict(coordinationv1.Resource("leases"), name, nil)
	}
	l.version++
	l.lease = lease.DeepCopy()
	l.lease.ResourceVersion = strconv.Itoa(l.version)
	return l.lease.DeepCopy(), nil
}

func (e *election) pass(from, to string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	assert.Equal(e.t, from, e.leader, "two lead at once")
	e.leader = to
}

func (e *election) leaderAfter(d time.Duration) string {
	time.Sleep(d)
	synctest.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.leader
}

func (e *election) stand(identities ...string) map[string]*link {
	links := map[string]*link{}
	for _, identity := range identities {
		ctx, cancel := context.WithCancel(e.t.Context())
		var wg sync.WaitGroup
		l := &link{election: e, stop: func() { cancel(); wg.Wait() }}
		wg.Go(func() {
			(&candidate{leases: l, name: "lease", identity: identity, log: zap.NewNop()}).run(ctx, func(term context.Context) {
				e.pass("", identity)
				<-term.Done()
				time.Sleep(time.Second) // its last action
				e.pass(identity, "")
			})
		})
		e.t.Cleanup(l.stop)
		links[identity] = l
	}
	return links
}

func TestALeaderThatIsCutOffStepsDownBeforeAnotherLeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &election{t: t}
		links := e.stand("a", "b", "c")
		first := e.leaderAfter(time.Second)
		assert.Equal(t, first, e.leaderAfter(time.Minute))

		links[first].cut.Store(true)
		assert.Empty(t, e.leaderAfter(renewDeadline+time.Second))
		second := e.leaderAfter(leaseDuration - renewDeadline + 3*renewInterval)
		assert.NotContains(t, []string{"", first}, second)

		links[first].cut.Store(false)
		assert.Equal(t, second, e.leaderAfter(time.Minute))
	})
}

func TestALeaderStandsAgainAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &election{t: t}
		a := e.stand("a")["a"]
		assert.Equal(t, "a", e.leaderAfter(time.Second))
		a.cut.Store(true)
		assert.Empty(t, e.leaderAfter(time.Minute))
		a.cut.Store(false)
		assert.Equal(t, "a", e.leaderAfter(leaseDuration))
	})
}

func TestALeaderThatExitsHandsTheLeaseOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &election{t: t}
		a := e.stand("a")["a"]
		assert.Equal(t, "a", e.leaderAfter(time.Second))
		e.stand("b")
		a.stop()
		assert.Equal(t, "b", e.leaderAfter(renewInterval+time.Second))
	})
}

func TestOneRenewalThatHangsDoesNotEndATerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &election{t: t}
		a := e.stand("a")["a"]
		assert.Equal(t, "a", e.leaderAfter(time.Second))
		a.cut.Store(true)
		time.Sleep(renewInterval)
		a.cut.Store(false)
		for range 20 {
			assert.Equal(t, "a", e.leaderAfter(time.Second))
		}
	})
}

func TestALeaderThatFindsAnotherHolderStepsDownAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &election{t: t}
		e.stand("a")
		assert.Equal(t, "a", e.leaderAfter(time.Second))
		e.mu.Lock()
		e.lease.Spec.HolderIdentity, e.lease.ResourceVersion = new("b"), "recreated"
		e.mu.Unlock()
		assert.Empty(t, e.leaderAfter(renewInterval+time.Second))
	})
}

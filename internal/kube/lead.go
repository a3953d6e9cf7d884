package kube

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/winddown-dev/winddown/internal/clock"
)

// These are client-go's defaults. Its own election imports every typed client and
// informer. A leader steps down 5 s before another may take over.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	renewInterval = 2 * time.Second
	// claimTimeout leaves time for a second renewal if the first one hangs.
	claimTimeout = renewDeadline/2 - renewInterval
)

// Lead calls lead for as long as this process holds the Lease, and stands for it
// again if it is lost, until ctx ends. It needs the controller's role.
func (c *Client) Lead(ctx context.Context, namespace, name, identity string, log *zap.Logger, lead func(context.Context)) error {
	a, err := c.connect()
	if err == nil {
		(&candidate{leases: a.leases(namespace), name: name, identity: identity, log: log}).run(ctx, lead)
	}
	return err
}

type leaseStore interface {
	Get(ctx context.Context, name string) (*coordinationv1.Lease, error)
	Create(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error)
	Update(ctx context.Context, name string, lease *coordinationv1.Lease) (*coordinationv1.Lease, error)
}

// candidate stands for one Lease. Every write is conditional on the version that
// was read, so the API server lets only one of two candidates win.
type candidate struct {
	leases         leaseStore
	name, identity string
	log            *zap.Logger
	// problem is the last error that was logged.
	problem string
	// A Lease expires once its version has stood still for its duration. That is
	// counted from when it was first seen here, so no two clocks have to agree.
	version string
	seenAt  time.Time
}

func (c *candidate) run(ctx context.Context, lead func(context.Context)) {
	for ctx.Err() == nil {
		if until := time.Now().Add(renewDeadline); c.claim(ctx) == nil {
			c.hold(ctx, until, lead)
		}
		clock.Sleep(ctx, wait.Jitter(renewInterval, 0.2)) // replicas that start together would keep colliding
	}
	c.release(context.WithoutCancel(ctx))
}

// hold runs lead until ctx ends, the Lease cannot be renewed in time, or another
// holds it, as may happen after someone deleted it.
func (c *candidate) hold(ctx context.Context, until time.Time, lead func(context.Context)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	term, end := context.WithCancel(ctx)
	defer end()
	expiry := time.AfterFunc(time.Until(until), end)
	defer expiry.Stop()
	wg.Go(func() { lead(term) })
	for clock.Sleep(term, renewInterval) {
		until := time.Now().Add(renewDeadline)
		if err := c.claim(term); err == nil {
			expiry.Reset(time.Until(until))
		} else if errors.Is(err, errHeld) {
			break
		}
	}
	if ctx.Err() == nil {
		c.log.Warn("no longer leading")
	}
}

var errHeld = errors.New("another replica holds the Lease")

// claim takes or renews the Lease. It logs a failure once, unless that is only a
// lost election.
func (c *candidate) claim(ctx context.Context) error {
	err := c.write(ctx)
	if err == nil || ctx.Err() != nil || errors.Is(err, errHeld) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		c.problem = ""
	} else if err.Error() != c.problem {
		c.problem = err.Error()
		c.log.Warn("cannot claim the Lease", zap.Error(err))
	}
	return err
}

func (c *candidate) write(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	now := new(metav1.NowMicro())
	ours := coordinationv1.LeaseSpec{HolderIdentity: &c.identity, LeaseDurationSeconds: new(int32(leaseDuration / time.Second)), AcquireTime: now, RenewTime: now}
	lease, err := c.leases.Get(ctx, c.name)
	if apierrors.IsNotFound(err) {
		_, err = c.leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: c.name}, Spec: ours})
		return err
	} else if err != nil {
		return err
	}
	if lease.ResourceVersion != c.version {
		c.version, c.seenAt = lease.ResourceVersion, time.Now()
	}
	switch holder := ptr.Deref(lease.Spec.HolderIdentity, ""); {
	case holder == c.identity:
		lease.Spec.RenewTime = now
	case holder == "" || time.Since(c.seenAt) > time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second:
		ours.LeaseTransitions = new(ptr.Deref(lease.Spec.LeaseTransitions, 0) + 1)
		lease.Spec = ours
	default:
		return errHeld
	}
	_, err = c.leases.Update(ctx, c.name, lease)
	return err
}

// release spares the next leader the wait for the Lease to expire.
func (c *candidate) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A renewal that was cut short may still land. After any other failure the Lease expires.
	_ = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := c.leases.Get(ctx, c.name)
		if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == c.identity {
			lease.Spec.HolderIdentity = nil
			_, err = c.leases.Update(ctx, c.name, lease)
		}
		return err
	})
}

package shutdown

import (
	"context"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/clock"
)

const (
	// fenceMargin lets the agent lift the fence before systemd's timer does.
	fenceMargin   = 30 * time.Second
	leaseInterval = 5 * time.Second
)

// fencedUntil is when systemd lifts the fence if winddown has not.
func (s *shutdown) fencedUntil() time.Time {
	status := s.Status()
	return s.At(max(status.Budget, status.HoldFrom) + status.Hold + fenceMargin)
}

// keptFence pauses the kubelet, keeps it so and renews its Lease, until letGo.
type keptFence struct {
	fence Fence
	lease interface{ RenewLease(context.Context) error }

	until   time.Time // zero until the kubelet is paused
	stop    context.CancelFunc
	keepers sync.WaitGroup
}

func (k *keptFence) pause(ctx context.Context, until time.Time) (detail string, err error) {
	if detail, err = k.fence.Pause(ctx, until); err != nil {
		return "", err
	}
	if k.until = until; k.stop == nil {
		ctx, k.stop = context.WithCancel(context.WithoutCancel(ctx))
		k.keepers.Go(func() { k.fence.Keep(ctx) })
		k.keepers.Go(func() {
			for renew := true; renew; renew = clock.Sleep(ctx, leaseInterval) {
				_ = k.lease.RenewLease(ctx) // all there is to do about a failure is to try again
			}
		})
	}
	return detail, nil
}

// extend also takes over the fence of an earlier process.
func (k *keptFence) extend(ctx context.Context, until time.Time) (err error) {
	if until.After(k.until) {
		_, err = k.pause(ctx, until)
	}
	return err
}

func (k *keptFence) letGo() {
	if k.stop != nil {
		k.stop()
	}
	k.keepers.Wait()
}

package shutdown

import (
	"context"
	"sync"
	"time"
)

// rush tells when containers are stopping in quick succession.
type rush struct {
	mu       sync.Mutex
	pods     int
	lastStep time.Time
	over     chan struct{} // closes when pods falls to 0
}

// join counts a pod as stopping, until leave is called.
func (r *rush) join() (leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pods++; r.pods == 1 {
		r.over = make(chan struct{})
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.pods--; r.pods == 0 {
			close(r.over)
		}
	}
}

func (r *rush) step() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastStep = time.Now()
}

// await returns once no pod is stopping, or at the first lull.
func (r *rush) await(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, turnTime)
	defer cancel()
	for ctx.Err() == nil {
		r.mu.Lock()
		pods, wait, over := r.pods, lull-time.Since(r.lastStep), r.over
		r.mu.Unlock()
		if pods == 0 || wait <= 0 {
			return
		}
		select {
		case <-time.After(wait):
		case <-over:
		case <-ctx.Done():
		}
	}
}

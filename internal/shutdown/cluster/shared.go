package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/kube"
)

// shared has recent answers, since each pod of a wave asks the same questions.
type shared[T any] struct {
	mu      sync.Mutex
	answers map[string]*answer[T]
}

type answer[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// get returns the answer for key that is being fetched, or that came less than maxAge ago.
// Nobody modifies it.
func (s *shared[T]) get(ctx context.Context, c *kube.Client, key string, maxAge time.Duration, ask func(context.Context, kube.API) (T, error)) (T, error) {
	s.mu.Lock()
	a := s.answers[key]
	if a == nil {
		if a = (&answer[T]{done: make(chan struct{})}); s.answers == nil {
			s.answers = map[string]*answer[T]{}
		}
		s.answers[key] = a
		go func() { // others wait for it, so this caller's end does not cut it short
			a.err = c.Retry(context.WithoutCancel(ctx), func(ctx context.Context, conn kube.API) (err error) {
				a.value, err = ask(ctx, conn)
				return err
			})
			if a.err != nil {
				maxAge = 0 // the next caller may fare better
			}
			close(a.done)
			time.AfterFunc(maxAge, func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.answers, key)
			})
		}()
	}
	s.mu.Unlock()
	select {
	case <-a.done:
		return a.value, a.err
	case <-ctx.Done():
		return *new(T), fmt.Errorf("%w: %w: %w", kube.ErrUnreachable, kube.ErrSlow, ctx.Err())
	}
}

package turns

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// evictionInterval lies between two attempts on one pod.
const evictionInterval = time.Second

// evictions runs them beside the passes, since a webhook can hold one up for 30 s. The zero
// value is ready for use.
type evictions struct {
	mu       sync.Mutex
	attempts map[types.UID]attempt
}

// attempt has no end while it is under way. Its error is that of the last one that has ended.
type attempt struct {
	end time.Time
	err error
}

// start evicts each pod whose next attempt is due. The attempts end with ctx.
func (e *evictions) start(ctx context.Context, pods []*corev1.Pod, evict func(context.Context, *corev1.Pod) error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.attempts == nil {
		e.attempts = map[types.UID]attempt{}
	}
	maps.DeleteFunc(e.attempts, func(_ types.UID, a attempt) bool { return !a.end.IsZero() && time.Since(a.end) > time.Minute })
	for _, pod := range pods {
		last, tried := e.attempts[pod.UID]
		if tried && (last.end.IsZero() || time.Since(last.end) < evictionInterval) {
			continue
		}
		e.attempts[pod.UID] = attempt{err: last.err}
		go func() {
			err := evict(ctx, pod)
			e.mu.Lock()
			defer e.mu.Unlock()
			e.attempts[pod.UID] = attempt{time.Now(), err}
		}()
	}
}

// refusal says why the first of pods that could not be evicted could not, or is empty.
func (e *evictions) refusal(pods []*corev1.Pod) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, pod := range pods {
		if err := e.attempts[pod.UID].err; err != nil {
			return "The eviction of pod " + podspec.Key(pod) + " is " + map[bool]string{false: "failing: "}[errors.Is(err, kube.ErrNotNow)] + err.Error()
		}
	}
	return ""
}

// Package history learns how long containers really take to stop, from the deletions
// that the kubelet carries out on this node.
//
// It touches only terminations.json.
package history

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/state"
	"github.com/winddown-dev/winddown/ordering"
)

const (
	// kept is how many terminations of a container count. The slowest stands for them.
	kept = 5
	// maxContainers bounds the file. Those seen longest ago make way.
	maxContainers = 2000
)

// Termination is one container's.
type Termination struct {
	Container string        `json:"-"`
	Role      ordering.Role `json:"-"`
	// Took counts from the deletion.
	Took time.Duration `json:"-"`
	// Hook and Exit part the time that was the container's own.
	Hook   time.Duration `json:"hook"`
	Exit   time.Duration `json:"exit"`
	Killed bool          `json:"killed,omitempty"`
	At     time.Time     `json:"at,omitzero"`
}

// Past has terminations, by workload and container.
type Past map[string][]Termination

// History has the last terminations of each container of each workload.
type History struct {
	file state.File[map[string][]Termination]
	log  *zap.Logger

	mu   sync.Mutex
	past Past
}

// Load starts afresh if the file cannot be read.
func Load(stateDir string, log *zap.Logger) *History {
	h := &History{file: state.File[map[string][]Termination](filepath.Join(stateDir, "terminations.json")), log: log, past: map[string][]Termination{}}
	past, err := h.file.Load()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("cannot read the past terminations", zap.Error(err))
	}
	maps.Copy(h.past, past)
	maps.DeleteFunc(h.past, func(_ string, list []Termination) bool { return len(list) == 0 })
	return h
}

func keyOf(pod *corev1.Pod, container string) string { return podspec.Workload(pod) + "/" + container }

// Add records terminations of pod's containers.
func (h *History) Add(pod *corev1.Pod, terminations []Termination) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range terminations {
		key := keyOf(pod, t.Container)
		h.past[key] = append(h.past[key][max(0, len(h.past[key])-kept+1):], t)
	}
	for len(h.past) > maxContainers {
		last := func(key string) time.Time { return h.past[key][len(h.past[key])-1].At }
		delete(h.past, slices.MinFunc(slices.Collect(maps.Keys(h.past)), func(a, b string) int { return last(a).Compare(last(b)) }))
	}
	if err := h.file.Save(h.past); err != nil {
		h.log.Warn("cannot save the past terminations", zap.Error(err))
	}
}

// Of returns the terminations that stand for the containers of pods.
func (h *History) Of(pods []*corev1.Pod) Past {
	h.mu.Lock()
	defer h.mu.Unlock()
	past := Past{}
	for _, pod := range pods {
		for c := range podspec.Containers(pod) {
			if key := keyOf(pod, c.Name); len(h.past[key]) > 0 {
				t := slowest(h.past[key])
				past[key] = []Termination{{Hook: t.Hook, Exit: t.Exit, Killed: t.Killed}}
			}
		}
	}
	return past
}

func slowest(past []Termination) Termination {
	slowest := past[0]
	for _, t := range past {
		if !slowest.Killed && (t.Killed || t.Hook+t.Exit > slowest.Hook+slowest.Exit) {
			slowest = t
		}
	}
	return slowest
}

// Apply is [Past.Apply] with all that h has.
func (h *History) Apply(pod *corev1.Pod) (*corev1.Pod, []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.past.Apply(pod)
}

// Apply returns a copy of pod that declares the durations that were learned in
// place of assumed ones, and the names of the containers that this changed.
func (p Past) Apply(original *corev1.Pod) (pod *corev1.Pod, learned []string) {
	pod = new(*original)
	pod.Annotations = maps.Clone(pod.Annotations)
	for c := range podspec.Containers(pod) {
		past := p[keyOf(pod, c.Name)]
		if len(past) == 0 {
			continue
		}
		hook, exit := podspec.HookLength(pod, c), podspec.ExitTime(pod, c)
		if !hook.Assumed && !exit.Assumed {
			continue
		}
		slowest := slowest(past)
		if hook.Assumed {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, api.PreStopTakesPrefix+c.Name, slowest.Hook.String())
		}
		if exit.Assumed && slowest.Killed {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, api.ExitAfterPrefix+c.Name, "never")
		} else if exit.Assumed {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, api.ExitAfterPrefix+c.Name, slowest.Exit.String())
		}
		learned = append(learned, c.Name)
	}
	return pod, learned
}

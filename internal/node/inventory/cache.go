package inventory

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/state"
)

type cachedPod struct {
	Spec   *corev1.Pod `json:"spec"`
	Object types.UID   `json:"object,omitempty"`
}

// cache keeps specs, by the runtime's UID, for a shutdown without the API server.
type cache struct {
	file state.File[map[string]cachedPod]

	mu   sync.Mutex
	pods map[string]cachedPod // replaced, never modified

	saving sync.Mutex // not mu, so that a slow disk holds up no Refresh
	saved  map[string]cachedPod
}

func loadCache(dir string, log *zap.Logger) *cache {
	c := &cache{}
	if dir == "" {
		return c
	}
	c.file = state.File[map[string]cachedPod](filepath.Join(dir, "pods.json"))
	pods, err := c.file.Load()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("cannot read the cached specs", zap.Error(err))
	}
	maps.DeleteFunc(pods, func(_ string, p cachedPod) bool { return p.Spec == nil })
	c.pods, c.saved = pods, pods
	return c
}

func (c *cache) get(uid string) (cachedPod, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, ok := c.pods[uid]
	return p, ok
}

// update keeps the specs of what runs and of what may yet start. Until the API
// server has said which pods those are, it forgets none that came from there.
func (c *cache) update(running []Pod, api map[string]*corev1.Pod, synced bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pods := map[string]cachedPod{}
	for uid, p := range c.pods {
		if !synced && p.Object != "" {
			pods[uid] = p
		}
	}
	for uid, pod := range api {
		if !podspec.IsFinished(pod) {
			pods[uid] = cachedPod{trim(pod), pod.UID}
		}
	}
	for _, p := range running {
		if p.Source != FromRuntime {
			pods[p.UID()] = cachedPod{trim(p.Spec), p.Object}
		}
	}
	c.pods = pods
}

func (c *cache) save() error {
	c.saving.Lock()
	defer c.saving.Unlock()
	c.mu.Lock()
	pods := c.pods
	c.mu.Unlock()
	if reflect.DeepEqual(pods, c.saved) {
		return nil
	}
	if err := c.file.Save(pods); err != nil {
		return err
	}
	c.saved = pods
	return nil
}

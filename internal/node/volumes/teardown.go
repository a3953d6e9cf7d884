package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// csiVolume is what the pods that share a volume share of its release.
type csiVolume struct {
	// lock is held by one pod at a time, as CSI allows one call for a volume at a time.
	lock chan struct{}
	// owed says why the driver has not unpublished it from some pod. It may then not be
	// unstaged, and a driver that hangs is waited for only once.
	owed error
}

// csiVolumes keeps each kubelet's apart, since the one that an undo starts publishes afresh.
type csiVolumes struct {
	mu    sync.Mutex
	known map[[2]string]*csiVolume // by the kubelet's root and the volume's name
}

func (c *csiVolumes) get(root, name string) *csiVolume {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == nil {
		c.known = map[[2]string]*csiVolume{}
	}
	key := [2]string{root, name}
	if c.known[key] == nil {
		c.known[key] = &csiVolume{lock: make(chan struct{}, 1)}
	}
	return c.known[key]
}

// teardown makes the calls to CSI drivers that the kubelet would for one pod. The CSI spec
// wants them before a detach, and drivers do more in them than unmount: they close an
// encrypted device, unmap an image or log out of a target.
type teardown struct {
	root    string
	volumes []*podsVolume
	// err says which calls were not made, or failed.
	err error
}

type podsVolume struct {
	publication
	record
	*csiVolume
	driver socket
}

// beginTeardown takes the lock of each CSI volume among a pod's mounts, until end.
func beginTeardown(ctx context.Context, files Files, shared *csiVolumes, own []Mount) *teardown {
	t := &teardown{root: files.Root}
	var found []*podsVolume
	seen := map[publication]bool{}
	for _, m := range own {
		p, ok := publicationAt(m.Point)
		if !ok {
			continue
		}
		if p.kubeletDir = files.spelling(p.kubeletDir); seen[p] {
			continue
		}
		seen[p] = true
		r, err := p.record(t.root)
		// Unpublishing an inline volume deletes its data, and its pod may be back. It is never attached.
		if t.err = errors.Join(t.err, err); err == nil && r.Lifecycle != "Ephemeral" {
			found = append(found, &podsVolume{publication: p, record: r, csiVolume: shared.get(t.root, r.name())})
		}
	}
	slices.SortFunc(found, func(a, b *podsVolume) int { return cmp.Compare(a.name(), b.name()) }) // so that two pods cannot wait for each other
	for i, v := range found {
		if i == 0 || found[i-1].csiVolume != v.csiVolume {
			select {
			case v.lock <- struct{}{}:
			case <-ctx.Done():
				t.err = errors.Join(t.err, fmt.Errorf("wait for another pod to release volume %s: %w", v.volume, ctx.Err()))
				return t
			}
		}
		t.volumes = append(t.volumes, v)
	}
	return t
}

func (t *teardown) end() {
	for i, v := range t.volumes {
		if i == len(t.volumes)-1 || t.volumes[i+1].csiVolume != v.csiVolume {
			<-v.lock
		}
	}
}

func (t *teardown) unpublish(ctx context.Context) {
	for _, v := range t.volumes {
		if v.owed == nil {
			v.driver, v.owed = findDriver(ctx, t.root, v.kubeletDir, v.Driver)
		}
		if v.owed == nil {
			v.owed = v.driver.unpublish(ctx, v.Handle, v.target())
		}
	}
}

// confirm does not take a driver's word: one that cannot see a path reports success.
func (t *teardown) confirm(left []Mount) {
	for _, v := range t.volumes {
		if v.owed == nil && slices.ContainsFunc(left, func(m Mount) bool {
			p, _ := publicationAt(m.Point)
			return p.volume == v.volume
		}) {
			v.owed = errors.New("NodeUnpublishVolume left it mounted")
		}
	}
}

// unstage returns the volumes that no pod in table has, and that their drivers have let go.
func (t *teardown) unstage(ctx context.Context, table []Mount) (unstaged []*podsVolume) {
	for _, v := range t.volumes {
		if slices.ContainsFunc(table, func(m Mount) bool { return t.publishes(m, v) }) {
			continue // the last pod to have it answers for it
		}
		err := v.owed
		if err == nil {
			err = v.driver.unstage(ctx, v.Handle, v.stagingPath(v.record))
		}
		if err != nil {
			t.err = errors.Join(t.err, fmt.Errorf("volume %s: %w", v.volume, err))
		} else {
			unstaged = append(unstaged, v)
		}
	}
	return unstaged
}

// publishes reports whether m gives some pod v, which two PersistentVolumes can name.
func (t *teardown) publishes(m Mount, v *podsVolume) bool {
	p, ok := publicationAt(m.Point)
	if !ok || p.volume == v.volume {
		return ok
	}
	r, _ := p.record(t.root) // without one, the kubelet has not published it
	return r.name() == v.name()
}

// released returns the names of those of unstaged that have no staging mount in table.
func (t *teardown) released(unstaged []*podsVolume, table []Mount) (names []string) {
	for _, v := range unstaged {
		path := v.stagingPath(v.record)[len(v.kubeletDir):] // the table may spell that directory otherwise
		if i := slices.IndexFunc(table, func(m Mount) bool { return strings.Contains(m.Point+"/", path+"/") }); i >= 0 {
			t.err = errors.Join(t.err, fmt.Errorf("volume %s: NodeUnstageVolume left %s mounted", v.volume, table[i].Point))
		} else {
			names = append(names, v.name())
		}
	}
	return names
}

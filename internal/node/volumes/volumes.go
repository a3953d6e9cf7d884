// Package volumes releases pods' network volumes in place of the fenced kubelet, while
// the pods that serve them still run.
//
// It touches those mounts and their loop devices, by calling their CSI drivers and by
// having sync, umount and losetup run. It reads the mount tables of the host and the
// kubelet, and the kubelet's records of volumes.
package volumes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// Machine is where the volumes are. See [Host].
type Machine interface {
	Mounts() ([]Mount, error)
	// Run runs a command on the host.
	Run(ctx context.Context, command ...string) error
	// RunOn runs a command where mounts can be seen, with their points as its last arguments.
	RunOn(ctx context.Context, mounts []Mount, command ...string) error
	Files() Files
}

// Released is what became of a pod's volumes.
type Released struct {
	// Mounts is how many went.
	Mounts int
	// Detachable are the CSI volumes of which nothing is left on this node, as the Node's
	// status names them.
	Detachable []string
	// DriverErr says why others are not, although they were unmounted.
	DriverErr error
}

// Unmounter unmounts volumes.
type Unmounter struct {
	Machine Machine

	csi csiVolumes

	mu       sync.Mutex
	busy     map[string]Mount   // a mount of each pod that is in Unmount
	unstaged map[string][]Mount // the staging mounts that each pod was last to use
	users    map[string][]Mount // byPod, as of listedAt
	listedAt time.Time
}

// Unmount syncs and unmounts a pod's network volumes, and then the staging mounts that no
// other pod uses. CSI drivers are asked first, and what they leave is unmounted without them.
//
// It never unmounts lazily, which would only hide a mount that is still in use.
func (u *Unmounter) Unmount(ctx context.Context, podUID string) (Released, error) {
	if !u.mayHaveMounts(podUID) {
		return Released{}, nil
	}
	all, err := u.Machine.Mounts()
	own := byPod(all)[podUID]
	if err != nil || len(own) == 0 {
		return Released{}, err
	}
	defer u.markBusy(podUID, own[0])()
	syncErr := u.sync(ctx, own)
	drivers := beginTeardown(ctx, u.Machine.Files(), &u.csi, own)
	defer drivers.end()
	if all, err = u.unpublish(ctx, drivers, own); err != nil {
		return Released{}, err
	}

	unused := u.claim(podUID, own, all)
	asking, cancel := half(ctx)
	defer cancel()
	unstaged := drivers.unstage(asking, all)
	if all, err = u.Machine.Mounts(); err != nil {
		return Released{}, err
	}
	detachable := drivers.released(unstaged, all)
	if all, err = u.remove(ctx, all, unused); err == nil && syncErr != nil {
		// Removing a volume's last mount has flushed it. Any other takes a second try.
		err = u.sync(ctx, filter(all, func(m Mount) bool {
			return slices.ContainsFunc(own, func(gone Mount) bool { return gone.Device == m.Device && (!gone.isDevice() || gone.Root == m.Root) })
		}))
	}
	if err != nil {
		return Released{}, err
	}
	return Released{len(own) + len(unused), detachable, drivers.err}, nil
}

// unpublish removes a pod's own mounts in the kubelet's order, and returns the table.
func (u *Unmounter) unpublish(ctx context.Context, drivers *teardown, own []Mount) ([]Mount, error) {
	if err := detachLoops(ctx, u.Machine, own); err != nil {
		return nil, err
	}
	if len(drivers.volumes) == 0 {
		return u.remove(ctx, own, own)
	}
	if _, err := u.remove(ctx, own, filter(own, Mount.isKubelets)); err != nil {
		return nil, err
	}
	asking, cancel := half(ctx)
	defer cancel()
	drivers.unpublish(asking)
	all, err := u.Machine.Mounts()
	if err != nil {
		return nil, err
	}
	drivers.confirm(among(all, own))
	return u.remove(ctx, all, own)
}

// half leaves half of the time to the unmount that follows something that may hang.
func half(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)/2)
	}
	return context.WithCancel(ctx)
}

// sync is needed since removing one bind mount of several flushes nothing.
func (u *Unmounter) sync(ctx context.Context, mounts []Mount) (err error) {
	ctx, cancel := half(ctx)
	defer cancel()
	if devices := filter(mounts, Mount.isDevice); len(devices) > 0 {
		err = u.Machine.RunOn(ctx, devices, "sync", "--") // their file system is only /dev
	}
	if others := filter(mounts, func(m Mount) bool { return !m.isDevice() }); len(others) > 0 {
		err = errors.Join(err, u.Machine.RunOn(ctx, others, "sync", "--file-system", "--"))
	}
	return err
}

// mayHaveMounts spares most pods a reading of the table, which is as long as the
// node is full. A pod that was running a second ago has got no mount since.
func (u *Unmounter) mayHaveMounts(podUID string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if time.Since(u.listedAt) > time.Second {
		all, err := u.Machine.Mounts()
		if err != nil {
			return true
		}
		u.users, u.listedAt = byPod(all), time.Now()
	}
	return len(u.users[podUID]) > 0
}

// markBusy keeps a pod in Remaining until done, as a driver works on after its last mount.
func (u *Unmounter) markBusy(podUID string, m Mount) (done func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.busy == nil {
		u.busy = map[string]Mount{}
	}
	u.busy[podUID] = m
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		delete(u.busy, podUID)
	}
}

// remove unmounts those of mounts that table has, and returns the new table. It goes by
// that, as one unmount can propagate to another. One can also fail to propagate to the
// kubelet's namespace, which takes a second go.
func (u *Unmounter) remove(ctx context.Context, table, mounts []Mount) ([]Mount, error) {
	var runErr, err error
	for tries := 0; err == nil; tries++ {
		if mounts = among(table, mounts); len(mounts) == 0 {
			break
		} else if tries == 2 {
			return nil, errors.Join(fmt.Errorf("%s is still mounted", mounts[0].Point), runErr)
		}
		runErr = u.Machine.RunOn(ctx, mounts, "umount", "--")
		table, err = u.Machine.Mounts()
	}
	return table, err
}

// claim returns the staging mounts behind gone that no pod uses any more.
func (u *Unmounter) claim(podUID string, gone, all []Mount) []Mount {
	inUse := slices.Concat(slices.Collect(maps.Values(byPod(all)))...)
	unused := filter(all, func(m Mount) bool {
		uses := func(user Mount) bool { return user.shows(m) }
		return staging.MatchString(m.Point) && slices.ContainsFunc(gone, uses) && !slices.ContainsFunc(inUse, uses)
	})
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.unstaged == nil {
		u.unstaged = map[string][]Mount{}
	}
	u.unstaged[podUID] = unused
	return unused
}

// Remaining returns, by pod UID, a network mount of each pod that still has one.
func (u *Unmounter) Remaining() (map[string]string, error) {
	all, err := u.Machine.Mounts()
	remaining := map[string]string{}
	u.mu.Lock()
	defer u.mu.Unlock()
	for uid, m := range u.busy {
		remaining[uid] = m.Point
	}
	for uid, staged := range u.unstaged {
		if left := among(all, staged); len(left) > 0 {
			remaining[uid] = left[0].Point
		}
	}
	for uid, own := range byPod(all) {
		remaining[uid] = own[0].Point
	}
	return remaining, err
}

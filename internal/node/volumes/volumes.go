// Package volumes unmounts pods' network volumes in place of the fenced kubelet, while
// the pods that serve them still run.
//
// It touches those mounts, by having sync and umount run, and reads the host's mount
// table.
package volumes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

// The kubelet's layout below its root directory. Every CSI volume counts as a
// network volume: an iSCSI disk cannot be told from a local one.
var (
	podVolume = regexp.MustCompile(`/pods/([^/]+)/volumes/kubernetes\.io~(?:csi|nfs|iscsi|rbd|cephfs|fc|portworx-volume)/([^/]+)`)
	subPath   = regexp.MustCompile(`/pods/([^/]+)/volume-subpaths/([^/]+)/`)
	staging   = regexp.MustCompile(`/plugins/[^/]+/[^/]+/|^/var/lib/juicefs/volume/`) // some drivers choose their own
	unescaper = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
)

// Mount is one line of the mount table.
type Mount struct {
	Point string
	// Device and Root say which directory of which file system is mounted.
	Device, Root string
}

// shows reports whether m is a bind mount of source, or of a part of it.
func (m Mount) shows(source Mount) bool {
	return m.Device == source.Device && strings.HasPrefix(m.Root+"/", strings.TrimSuffix(source.Root, "/")+"/")
}

// HostMounts returns the mounts of the host, which are not the agent's own.
func HostMounts() ([]Mount, error) {
	infos, err := procfs.GetProcMounts(1)
	if err != nil {
		return nil, fmt.Errorf("read the host's mounts: %w", err)
	}
	mounts := make([]Mount, len(infos))
	for i, info := range infos {
		mounts[i] = Mount{unescaper.Replace(info.MountPoint), info.MajorMinorVer, info.Root}
	}
	return mounts, nil
}

// Unmounter unmounts volumes.
type Unmounter struct {
	Mounts func() ([]Mount, error)
	// Run runs a command on the host.
	Run func(ctx context.Context, command ...string) error

	mu       sync.Mutex
	unstaged map[string][]Mount // the staging mounts that each pod was last to use
	users    map[string][]Mount // byPod, as of listedAt
	listedAt time.Time
}

// Unmount syncs and unmounts a pod's network volumes, and then the staging
// mounts that no other pod uses. It returns how many mounts went.
//
// It never unmounts lazily, which would only hide a mount that is still in use.
func (u *Unmounter) Unmount(ctx context.Context, podUID string) (int, error) {
	if !u.mayHaveMounts(podUID) {
		return 0, nil
	}
	all, err := u.Mounts()
	own := byPod(all)[podUID]
	if err != nil || len(own) == 0 {
		return 0, err
	}
	syncErr := u.sync(ctx, own)
	if all, err = u.remove(ctx, own); err != nil {
		return 0, err
	}
	unused := u.claim(podUID, own, all)
	if len(unused) > 0 {
		all, err = u.remove(ctx, unused)
	}
	if syncErr != nil && err == nil {
		// Removing a file system's last mount has flushed it. Any other takes a second try.
		err = u.sync(ctx, slices.DeleteFunc(all, func(m Mount) bool {
			return !slices.ContainsFunc(own, func(gone Mount) bool { return gone.Device == m.Device })
		}))
	}
	return len(own) + len(unused), err
}

// sync is needed since removing one bind mount of several flushes nothing. If it
// hangs, it leaves half of the time to the unmount.
func (u *Unmounter) sync(ctx context.Context, mounts []Mount) error {
	if len(mounts) == 0 {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	return u.Run(ctx, append([]string{"sync", "--file-system", "--"}, points(mounts)...)...)
}

// mayHaveMounts spares most pods a reading of the table, which is as long as the
// node is full. A pod that was running a second ago has got no mount since.
func (u *Unmounter) mayHaveMounts(podUID string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if time.Since(u.listedAt) > time.Second {
		all, err := u.Mounts()
		if err != nil {
			return true
		}
		u.users, u.listedAt = byPod(all), time.Now()
	}
	return len(u.users[podUID]) > 0
}

// remove goes by the table afterwards, as one unmount can propagate to another.
func (u *Unmounter) remove(ctx context.Context, mounts []Mount) ([]Mount, error) {
	runErr := u.Run(ctx, append([]string{"umount", "--"}, points(mounts)...)...)
	all, err := u.Mounts()
	for _, m := range mounts {
		if slices.Contains(all, m) {
			return nil, errors.Join(fmt.Errorf("%s is still mounted", m.Point), runErr)
		}
	}
	return all, err
}

// claim returns the staging mounts behind gone that no pod uses any more.
func (u *Unmounter) claim(podUID string, gone, all []Mount) []Mount {
	inUse := slices.Concat(slices.Collect(maps.Values(byPod(all)))...)
	var unused []Mount
	for _, m := range all {
		uses := func(user Mount) bool { return user.shows(m) }
		if staging.MatchString(m.Point) && slices.ContainsFunc(gone, uses) && !slices.ContainsFunc(inUse, uses) {
			unused = append(unused, m)
		}
	}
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
	all, err := u.Mounts()
	remaining := map[string]string{}
	u.mu.Lock()
	defer u.mu.Unlock()
	for uid, staged := range u.unstaged {
		if i := slices.IndexFunc(staged, func(m Mount) bool { return slices.Contains(all, m) }); i >= 0 {
			remaining[uid] = staged[i].Point
		}
	}
	for uid, own := range byPod(all) {
		remaining[uid] = own[0].Point
	}
	return remaining, err
}

// byPod returns each pod's network mounts, latest first: the order to unmount them in.
func byPod(all []Mount) map[string][]Mount {
	owned := map[string][]Mount{}
	network := map[[2]string]bool{} // by pod and volume
	for _, m := range all {
		match := podVolume.FindStringSubmatch(m.Point)
		if match != nil {
			network[[2]string(match[1:])] = true
		} else if match = subPath.FindStringSubmatch(m.Point); match == nil || !network[[2]string(match[1:])] {
			continue
		}
		owned[match[1]] = slices.Insert(owned[match[1]], 0, m)
	}
	return owned
}

func points(mounts []Mount) []string {
	paths := make([]string, len(mounts))
	for i, m := range mounts {
		paths[i] = m.Point
	}
	return paths
}

package volumes

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/winddown-dev/winddown/internal/clock"
)

// loopsOn returns the loop devices that hold one of mounts open.
func loopsOn(root string, mounts []Mount) (devices []string) {
	files, _ := filepath.Glob(root + "/sys/block/loop*/loop/backing_file") // fails only on a malformed pattern
	for _, file := range files {
		backing, _ := os.ReadFile(file) // one that has gone holds nothing
		// The kernel adds the suffix once a disk's device file has been removed.
		if slices.Contains(points(mounts), strings.TrimSuffix(strings.TrimSuffix(string(backing), "\n"), " (deleted)")) {
			devices = append(devices, "/dev/"+filepath.Base(filepath.Dir(filepath.Dir(file))))
		}
	}
	return devices
}

// detachLoops waits for the devices to let go, which they put off while udev has them open.
func detachLoops(ctx context.Context, machine Machine, mounts []Mount) error {
	if mounts = filter(mounts, Mount.isDevice); len(mounts) == 0 {
		return nil
	}
	root := machine.Files().Root
	devices := loopsOn(root, mounts)
	if len(devices) == 0 {
		return nil
	}
	if err := machine.Run(ctx, append([]string{"losetup", "--detach"}, devices...)...); err != nil {
		return err
	}
	for len(loopsOn(root, mounts)) > 0 {
		if !clock.Sleep(ctx, 20*time.Millisecond) {
			return fmt.Errorf("detach %s: %w", strings.Join(devices, ", "), ctx.Err())
		}
	}
	return nil
}

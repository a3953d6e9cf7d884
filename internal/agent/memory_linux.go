package agent

import (
	"os"
	"runtime/debug"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// unmapUnused unmaps the pages of the program's file, which are mapped in again as
// they are used. An idle agent uses few, and the kernel maps their neighbours with
// them. It keeps them all in its cache for as long as it has room.
func unmapUnused() {
	// The loader writes to the read-only pages of any other kind of build.
	if info, ok := debug.ReadBuildInfo(); !ok || !slices.Contains(info.Settings, debug.BuildSetting{Key: "-buildmode", Value: "exe"}) {
		return
	}
	program, _ := os.Executable() // after any failure here, the pages just stay
	self, _ := procfs.Self()
	maps, _ := self.ProcMaps()
	for _, m := range maps {
		if m.Pathname == program && program != "" && !m.Perms.Write {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
		}
	}
}

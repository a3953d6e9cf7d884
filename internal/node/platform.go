package node

import (
	"io/fs"
	"strings"
	"time"
)

// PowerOffTime returns how long the machine's hypervisor waits, by its own documentation,
// between pressing the power button and pulling the plug. It is 0 if that is not known.
// dmi is /sys/class/dmi/id.
func PowerOffTime(dmi fs.FS) time.Duration {
	vendor, _ := fs.ReadFile(dmi, "sys_vendor") // not every machine has these
	product, _ := fs.ReadFile(dmi, "product_name")
	switch name := string(vendor) + string(product); {
	case strings.Contains(name, "KubeVirt"):
		return 30 * time.Second
	case strings.Contains(name, "OpenStack"):
		return time.Minute
	case strings.Contains(name, "Google Compute Engine"):
		return 90 * time.Second
	default:
		return 0
	}
}

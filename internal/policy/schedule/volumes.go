package schedule

import (
	"slices"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/winddown-dev/winddown/internal/nodespec"
)

// attachesMore reports whether n can attach a replacement's volumes, beside those that it has or has been promised.
func (d *Departure) attachesMore(n *node, r Request) bool {
	if len(r.Drivers) == 0 {
		return true
	}
	counts := map[string]int32{}
	count := func(drivers ...string) {
		for _, driver := range drivers {
			counts[driver]++
		}
	}
	count(r.Drivers...)
	for _, v := range n.Status.VolumesAttached {
		count(nodespec.CSIDriverOf(v.Name))
	}
	for _, promised := range n.promised {
		count(promised.Drivers...)
	}
	for i, p := range d.placed {
		if p.node == n {
			count(d.requests[i].Drivers...)
		}
	}
	return !slices.ContainsFunc(d.source.CSINode(n.Name).Spec.Drivers, func(driver storagev1.CSINodeDriver) bool {
		limit := driver.Allocatable
		return slices.Contains(r.Drivers, driver.Name) && limit != nil && limit.Count != nil && counts[driver.Name] > *limit.Count
	})
}

package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/winddown-dev/winddown/probes"
)

// Addresses draws the address table, with the reason under each that is not ready.
func Addresses(w io.Writer, table probes.Addresses) error {
	all := slices.Concat(table.Ready, table.NotReady)
	slices.SortStableFunc(all, func(a, b probes.Address) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod))
	})
	podWidth, ipWidth := len("POD"), len("ADDRESS")
	for _, a := range all {
		podWidth, ipWidth = max(podWidth, len(a.Namespace+"/"+a.Pod)), max(ipWidth, len(a.IP))
	}
	const flags = "READY  SERVING  TERMINATING"
	podWidth = min(podWidth, max(10, width-len(flags)-ipWidth-4))

	var out page
	if len(all) > 0 {
		out.say(0, fmt.Sprintf("%-*s  %-*s  %s", podWidth, "POD", ipWidth, "ADDRESS", flags))
	}
	for _, a := range all {
		out.say(0, fmt.Sprintf("%-*s  %-*s  %-5s  %-7s  %s",
			podWidth, clip(a.Namespace+"/"+a.Pod, podWidth), ipWidth, a.IP, yesNo(a.Ready), yesNo(a.Serving), yesNo(a.Terminating)))
		if a.Reason != "" {
			out.say(2, a.Reason)
		}
	}
	out.say(0, fmt.Sprintf("Addresses: %d ready, %d not ready.", len(table.Ready), len(table.NotReady)))
	return out.writeTo(w)
}

func yesNo(b bool) string { return map[bool]string{true: "yes", false: "no"}[b] }

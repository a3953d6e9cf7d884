package plan

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/winddown-dev/winddown/ordering"
)

var versionText = regexp.MustCompile(`^v?1\.(\d{1,3})(?:\.(\d{1,3}))?(?:$|[.+-])`)

// KubeletOf returns the version that a Node reports or, if that cannot be modelled, a current one.
func KubeletOf(reported string) ordering.KubeletVersion {
	version, _ := ParseKubeletVersion(reported)
	return version
}

// ParseKubeletVersion reads "1.30", "1.30.3", or what a Node reports, such as
// "v1.30.3+k3s1". It refuses a version before [ordering.OldestKubelet].
func ParseKubeletVersion(text string) (ordering.KubeletVersion, error) {
	if m := versionText.FindStringSubmatch(text); m != nil {
		minor, _ := strconv.Atoi(m[1])
		v := ordering.KubeletVersion(minor)
		if patch, err := strconv.Atoi(m[2]); err == nil {
			v = v.WithPatch(patch)
		}
		if v.Minor() >= ordering.OldestKubelet {
			return v, nil
		}
	}
	return 0, fmt.Errorf("kubelet version %q: want 1.%d or later", text, ordering.OldestKubelet)
}

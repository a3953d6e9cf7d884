package plan

import (
	"slices"

	"github.com/winddown-dev/winddown/internal/api"
)

// Filter names the findings that a user has accepted.
type Filter struct {
	// Ignore has IDs, and Baseline the findings of an earlier run.
	Ignore   []string
	Baseline []api.Finding
}

// Apply returns the other findings, with their fingerprints, and counts the accepted ones in
// input. An entry of the baseline covers its places, so a workload that is copied to
// another directory counts as new, and one that is moved does not.
func (filter Filter) Apply(found []api.Finding, input *api.Input) []api.Finding {
	type place struct{ fingerprint, file string }
	inFile, anywhere := map[place]int{}, map[string]int{}
	for _, f := range filter.Baseline {
		fingerprint := f.Identity()
		for _, at := range f.Places() {
			inFile[place{fingerprint, at.File}]++
			anywhere[fingerprint]++
		}
	}
	rest := []api.Finding{}
	for _, f := range found {
		f.Fingerprint = f.Identity()
		switch at := (place{f.Fingerprint, f.File}); {
		case slices.Contains(filter.Ignore, f.ID):
			input.IgnoredFindings++
		case inFile[at] > 0:
			inFile[at]--
			anywhere[f.Fingerprint]--
		default:
			rest = append(rest, f)
		}
	}
	rest = slices.DeleteFunc(rest, func(f api.Finding) bool {
		anywhere[f.Fingerprint]--
		return anywhere[f.Fingerprint] >= 0
	})
	input.KnownFindings = len(found) - len(rest) - input.IgnoredFindings
	return merged(rest)
}

// merged makes one finding of those that copies of a workload have in different files.
func merged(found []api.Finding) []api.Finding {
	type sameness struct {
		fingerprint, message string
		trigger              api.Trigger
	}
	first, all := map[sameness]int{}, found[:0]
	for _, f := range found {
		key := sameness{f.Fingerprint, f.Message, f.Trigger}
		if i, ok := first[key]; ok && f.File != "" {
			all[i].AlsoAt = append(all[i].AlsoAt, api.Place{File: f.File, Line: f.Line})
		} else {
			first[key], all = len(all), append(all, f)
		}
	}
	return all
}

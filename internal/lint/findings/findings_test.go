package findings

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A pod's findings are made in the order of the rules, and each looks only at those before it.
func TestEachCauseComesBeforeWhatFollowsFromIt(t *testing.T) {
	position := func(id string) int { return slices.IndexFunc(rules, func(r rule) bool { return r.ID == id }) }
	for effect, causes := range followsFrom {
		for _, cause := range causes {
			require.NotEqual(t, -1, position(cause), cause)
			assert.LessOrEqual(t, position(cause), position(effect), "%s follows from %s", effect, cause)
		}
	}
}

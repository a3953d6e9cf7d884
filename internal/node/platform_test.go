package node

import (
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPowerOffTime(t *testing.T) {
	for name, want := range map[[2]string]time.Duration{
		{"Google\n", "Google Compute Engine\n"}:        90 * time.Second,
		{"OpenStack Foundation\n", "OpenStack Nova\n"}: time.Minute,
		{"KubeVirt\n", "None\n"}:                       30 * time.Second,
		{"Google\n", "Eve\n"}:                          0,
	} {
		assert.Equal(t, want, PowerOffTime(fstest.MapFS{"sys_vendor": {Data: []byte(name[0])}, "product_name": {Data: []byte(name[1])}}), name)
	}
	assert.Zero(t, PowerOffTime(fstest.MapFS{}))
}

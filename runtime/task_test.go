package runtime

import (
	"syscall"
	"testing"

	"github.com/containerd/containerd/api/services/containers/v1"
	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/anypb"
)

func TestOnlyRuncAndCrunAreKnownToSendJustASignal(t *testing.T) {
	for runtime, known := range map[[2]string]bool{
		{"io.containerd.runc.v2", ""}: true, {"io.containerd.runc.v2", "/usr/bin/crun"}: true,
		{"io.containerd.runc.v2", "/usr/bin/runsc"}: false, {"io.containerd.kata.v2", ""}: false, {"io.containerd.runsc.v1", ""}: false,
	} {
		o, err := anypb.New(&options.Options{BinaryName: runtime[1]})
		require.NoError(t, err)
		assert.Equal(t, known, checkRunc(&containers.Container_Runtime{Name: runtime[0], Options: o}) == nil, runtime)
	}
}

func TestAStopSignalIsNeverGuessed(t *testing.T) {
	for record, want := range map[string]syscall.Signal{
		`{"Version": "v1", "Metadata": {"StopSignal": ""}}`:        syscall.SIGTERM,
		`{"Version": "v1", "Metadata": {"StopSignal": "SIGQUIT"}}`: syscall.SIGQUIT,
		`{"Version": "v1", "Metadata": {"StopSignal": "int"}}`:     syscall.SIGINT,
		`{"Version": "v1", "Metadata": {"StopSignal": "3"}}`:       syscall.SIGQUIT,
		`{"Version": "v1", "Metadata": {"StopSignal": "SIGSOON"}}`: 0,
		`{"Version": "v1", "Metadata": {}}`:                        0,
		`{"Version": "v2", "Metadata": {"StopSignal": ""}}`:        0,
		"": 0,
	} {
		got, err := stopSignal(&containers.Container{Extensions: map[string]*anypb.Any{"io.cri-containerd.container.metadata": {Value: []byte(record)}}})
		assert.Equal(t, want == 0, err != nil, record)
		assert.Equal(t, want, max(0, got), record)
	}
}

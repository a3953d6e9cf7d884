package main

import (
	"bytes"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoArtifactDependsOnWhenOrWhereItIsBuilt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		build := func(mode os.FileMode) map[string][]byte {
			time.Sleep(time.Hour)
			j, binaries := newJob(t, "winddown:dev")
			b, built := binaries[0], map[string][]byte{}
			require.NoError(t, os.Chtimes(b.path, time.Now(), time.Now()))
			require.NoError(t, os.Chmod(b.path, mode))
			for _, a := range []artifact{tarballOf(b, b.files()), j.debOf(b, b.files()), j.rpmOf(b, b.files()), j.imageArchive(binaries)} {
				built[a.name] = bytesOf(t, a)
			}
			return built
		}
		first, second := build(0o700), build(0o775)
		require.Len(t, first, 4)
		for name := range first {
			assert.True(t, bytes.Equal(first[name], second[name]), name)
		}
	})
}

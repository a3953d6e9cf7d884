//go:build linux

package rig

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/winddown-dev/winddown/test/actors"
)

// writeImages packs the test workload into an archive of images, so that a node
// needs no registry.
func writeImages(path, workload string) error {
	layer, err := workloadLayer(workload)
	if err != nil {
		return err
	}
	images := map[name.Reference]v1.Image{}
	for ref, config := range map[string]v1.Config{
		actors.Image:      {Entrypoint: []string{"/workload"}},
		actors.QuitImage:  {Entrypoint: []string{"/workload"}, StopSignal: "SIGQUIT"},
		actors.PauseImage: {Entrypoint: []string{"/workload", "pause"}},
	} {
		config.Env = []string{"PATH=/"}
		tag, err := name.NewTag(ref)
		if err != nil {
			return err
		}
		base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"}})
		if err != nil {
			return err
		}
		if images[tag], err = mutate.AppendLayers(base, layer); err != nil {
			return err
		}
	}
	return tarball.MultiRefWriteToFile(path, images)
}

func workloadLayer(workload string) (v1.Layer, error) {
	program, err := os.ReadFile(workload)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	err = w.WriteHeader(&tar.Header{Name: "workload", Mode: 0o755, Size: int64(len(program))})
	_, writeErr := w.Write(program)
	for _, alias := range []string{"true", "false", "sleep"} {
		err = errors.Join(err, w.WriteHeader(&tar.Header{Name: alias, Typeflag: tar.TypeSymlink, Linkname: "workload", Mode: 0o777}))
	}
	if err := errors.Join(err, writeErr, w.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
}

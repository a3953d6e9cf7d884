//go:build linux

package rig

import (
	"archive/tar"
	"bytes"
	"errors"
	"maps"
	"os"
	"runtime"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/winddown-dev/winddown/test/actors"
)

// image is made of the host's files, so that a node needs no registry.
type image struct {
	v1.Config
	// files has the host's path of each, and links each one's target.
	files, links map[string]string
}

func workloadImages(workload string) map[string]image {
	with := func(stopSignal string, args ...string) image {
		return image{
			Config: v1.Config{Entrypoint: append([]string{"/workload"}, args...), StopSignal: stopSignal, Env: []string{"PATH=/"}},
			files:  map[string]string{"workload": workload},
			links:  map[string]string{"true": "workload", "false": "workload", "sleep": "workload"},
		}
	}
	return map[string]image{actors.Image: with(""), actors.QuitImage: with("SIGQUIT"), actors.PauseImage: with("", "pause")}
}

// writeImages packs images, by name, into an archive.
func writeImages(path string, images map[string]image) error {
	packed := map[name.Reference]v1.Image{}
	for ref, i := range images {
		tag, tagErr := name.NewTag(ref)
		layer, layerErr := i.layer()
		base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: i.Config, RootFS: v1.RootFS{Type: "layers"}})
		if err := errors.Join(tagErr, layerErr, err); err != nil {
			return err
		}
		if packed[tag], err = mutate.AppendLayers(base, layer); err != nil {
			return err
		}
	}
	return tarball.MultiRefWriteToFile(path, packed)
}

func (i image) layer() (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	var errs []error
	for _, path := range slices.Sorted(maps.Keys(i.files)) {
		content, readErr := os.ReadFile(i.files[path])
		headerErr := w.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(content))})
		_, err := w.Write(content)
		errs = append(errs, readErr, headerErr, err)
	}
	for _, path := range slices.Sorted(maps.Keys(i.links)) {
		errs = append(errs, w.WriteHeader(&tar.Header{Name: path, Typeflag: tar.TypeSymlink, Linkname: i.links[path], Mode: 0o777}))
	}
	errs = append(errs, w.Close())
	return static.NewLayer(archive.Bytes(), types.DockerUncompressedLayer), errors.Join(errs...)
}

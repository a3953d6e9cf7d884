package main

import (
	"bytes"
	"io"
	"io/fs"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// indexOf returns an image for each binary, as one.
func indexOf(binaries []binary) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, b := range binaries {
		image, err := imageOf(b)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: b.arch}},
		})
	}
	return index, nil
}

// imageOf has to stay in step with the Dockerfile.
func imageOf(b binary) (v1.Image, error) {
	layer, err := layerOf(b)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: b.arch, Created: v1.Time{Time: b.time}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: "65532:65532", Env: []string{"PATH=/usr/local/bin"}, Entrypoint: []string{"/usr/local/bin/winddown"},
			Labels: labelsOf(b.stamp),
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func layerOf(b binary) (v1.Layer, error) {
	var archive bytes.Buffer
	err := writeTar(&archive, "", []file{
		{path: "tmp/", mode: fs.ModeDir | fs.ModeSticky | 0o777}, // for the sockets of "winddown demo"
		{path: "usr/", mode: fs.ModeDir | 0o755},
		{path: "usr/local/", mode: fs.ModeDir | 0o755},
		{path: "usr/local/bin/", mode: fs.ModeDir | 0o755},
		{path: "usr/local/bin/winddown", source: b.path, mode: 0o755},
	}, b.time)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

func labelsOf(s stamp) map[string]string {
	const oci = "org.opencontainers.image."
	labels := map[string]string{
		oci + "title": "winddown", oci + "description": summary, oci + "source": homepage, oci + "licenses": license,
		oci + "version": s.version,
	}
	if s.commit != "" {
		labels[oci+"revision"], labels[oci+"created"] = s.commit, s.time.Format(time.RFC3339)
	}
	return labels
}

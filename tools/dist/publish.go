package main

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// imageName is written out in full. A runtime does that to the name in a pod,
// but not to the name in an archive, and the two have to match.
type imageName = reference.NamedTagged

func parseImageName(text string) (imageName, error) {
	named, err := reference.ParseDockerRef(text)
	if err != nil {
		return nil, fmt.Errorf("image %q: %w", text, err)
	}
	tagged, ok := named.(imageName)
	if !ok {
		return nil, fmt.Errorf("image %q: want a tag, not a digest", text)
	}
	return tagged, nil
}

func (j job) saveImage(binaries []binary) error {
	_, err := j.imageArchive(binaries).save(j.out)
	return err
}

// imageArchive is an OCI layout, as "ctr images import" reads it.
func (j job) imageArchive(binaries []binary) artifact {
	return artifact{"winddown-image.tar", 0o644, func(w io.Writer) error {
		index, err := indexOf(binaries)
		if err != nil {
			return err
		}
		dir, err := layout.Write(filepath.Join(j.scratch, "image"), empty.Index)
		if err != nil {
			return err
		}
		names := map[string]string{"io.containerd.image.name": j.image.String(), "org.opencontainers.image.ref.name": j.image.Tag()}
		if err := dir.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
			return err
		}
		files, err := filesIn(string(dir), "")
		if err != nil {
			return err
		}
		return writeTar(w, "", files, binaries[0].time)
	}}
}

// pushImage uses the credentials that "docker login" or "podman login" has stored.
func (j job) pushImage(binaries []binary) error {
	tag, err := name.NewTag(j.image.String())
	if err != nil {
		return err
	}
	index, err := indexOf(binaries)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("push %s: %w", j.image, err)
	}
	fmt.Printf("%s@%s\n", j.image, digest)
	return nil
}

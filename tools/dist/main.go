// Command dist builds what a release is made of. It needs neither root nor Docker.
//
//	dist [FLAGS] release   binaries, tarballs, packages, the image and checksums
//	dist [FLAGS] image     only the image's archive
//	dist [FLAGS] push      the image, to its registry
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	homepage = "https://github.com/winddown-dev/winddown"
	summary  = "Predict how pods and nodes stop, and stop them in order"
	license  = "Apache-2.0"
)

// job is one run. Its paths are absolute.
type job struct {
	source, out, scratch string
	archs                []string
	image                imageName
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	source := flag.String("source", "", "the absolute path of winddown's source")
	out := flag.String("out", "", "the absolute path of the directory to write to")
	archs := flag.String("archs", "", "Go's names for the architectures, with spaces between them")
	image := flag.String("image", "", "the image's name and tag")
	flag.Parse()

	j := job{source: *source, out: *out, archs: strings.Fields(*archs)}
	goal := map[string]func(job, []binary) error{"release": job.release, "image": job.saveImage, "push": job.pushImage}[flag.Arg(0)]
	if goal == nil || len(j.archs) == 0 || !filepath.IsAbs(j.source) || !filepath.IsAbs(j.out) {
		return errors.New("want -source, -out, -archs and -image, and then release, image or push")
	}
	if j.image, err = parseImageName(*image); err != nil {
		return err
	}
	if j.scratch, err = os.MkdirTemp("", "winddown-dist"); err != nil {
		return err
	}
	defer os.RemoveAll(j.scratch)

	binaries, err := j.buildBinaries()
	if err != nil {
		return err
	}
	return goal(j, binaries)
}

package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// rendered is the manifests that kustomize or helm printed.
type rendered struct {
	// command made text of path. file stands for the whole of path in findings.
	command, path, file string
	text                []byte
}

// render runs the programs that in asks for. What one of them refuses is a fault.
func (s *Set) render(ctx context.Context, in Input) (files []file) {
	add := func(r rendered, err error) {
		if err != nil {
			s.fail(r.file, err)
			return
		}
		files = append(files, file{name: r.command, text: bytes.NewReader(r.text), rendered: &r})
	}
	for _, dir := range in.Kustomizations {
		add(kustomize(ctx, dir))
	}
	for _, chart := range in.Charts {
		add(helm(ctx, chart, in.HelmFlags))
	}
	return files
}

// kustomize builds the kustomization in dir, with kustomize or else with kubectl.
func kustomize(ctx context.Context, dir string) (rendered, error) {
	i := slices.IndexFunc(kustomizationNames, func(name string) bool { return isFile(filepath.Join(dir, name)) })
	if i < 0 {
		return rendered{file: dir}, fmt.Errorf("%s: not a directory with a kustomization.yaml", dir)
	}
	r := rendered{path: dir, file: filepath.Join(dir, kustomizationNames[i])}
	err := r.run(ctx, "kustomize", "build")
	if errors.Is(err, exec.ErrNotFound) {
		err = r.run(ctx, "kubectl", "kustomize")
	}
	if errors.Is(err, exec.ErrNotFound) {
		err = fmt.Errorf("%s: building a kustomization needs kustomize or kubectl on PATH", dir)
	}
	return r, err
}

// helm renders a chart's directory or archive.
func helm(ctx context.Context, chart string, flags []string) (rendered, error) {
	r := rendered{path: chart, file: chart}
	if !isFile(chart) {
		r.file = filepath.Join(chart, chartFile)
	}
	if _, err := os.Stat(r.file); err != nil {
		return r, fmt.Errorf("%s: not a chart: %w", chart, err)
	}
	err := r.run(ctx, "helm", "template", append([]string{"--skip-tests"}, flags...)...)
	if errors.Is(err, exec.ErrNotFound) {
		err = fmt.Errorf("%s: rendering a chart needs helm on PATH", chart)
	}
	return r, err
}

func (r *rendered) run(ctx context.Context, program, verb string, flags ...string) (err error) {
	path := r.path
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	r.command = program + " " + verb + " " + path
	cmd := exec.CommandContext(ctx, program, append([]string{verb, path}, flags...)...) //nolint:gosec // the user names the path and the values, and no shell reads them
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	if r.text, err = cmd.Output(); err != nil {
		return fmt.Errorf("%s: %w\n%s", r.command, err, &stderr)
	}
	return nil
}

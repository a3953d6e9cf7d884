package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"
)

// manuals has winddown write its own man pages and completions.
func (j job) manuals(date time.Time) ([]file, error) {
	program, dir := filepath.Join(j.scratch, "winddown"), filepath.Join(j.scratch, "man")
	if err := j.goBuild(runtime.GOOS, runtime.GOARCH, "-tags=man", "-o", program); err != nil {
		return nil, err
	}
	winddown := func(args ...string) ([]byte, error) {
		cmd := exec.Command(program, args...)
		// Some flags take their defaults from the environment, and the builder's is not the reader's.
		cmd.Env, cmd.Stderr = []string{"TZ=UTC", fmt.Sprint("SOURCE_DATE_EPOCH=", date.Unix())}, os.Stderr
		output, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("run winddown %s: %w", args[0], err)
		}
		return output, nil
	}

	if _, err := winddown("man", dir); err != nil {
		return nil, err
	}
	files, err := filesIn(dir, "share/man/man1/")
	if err != nil {
		return nil, err
	}
	for i, page := range files {
		if files[i], err = compress(page); err != nil {
			return nil, err
		}
	}

	for _, c := range []struct{ shell, path string }{
		{"bash", "share/bash-completion/completions/winddown"},
		{"fish", "share/fish/vendor_completions.d/winddown.fish"},
		{"zsh", zshPath},
	} {
		script, err := winddown("completion", c.shell)
		if err != nil {
			return nil, err
		}
		f := file{c.path, filepath.Join(j.scratch, c.shell), 0o644}
		if err := os.WriteFile(f.source, script, 0o600); err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

func compress(f file) (file, error) {
	text, err := os.ReadFile(f.source)
	if err != nil {
		return f, err
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err = w.Write(text)
	f.path, f.source = f.path+".gz", f.source+".gz"
	return f, errors.Join(err, w.Close(), os.WriteFile(f.source, packed.Bytes(), 0o600))
}

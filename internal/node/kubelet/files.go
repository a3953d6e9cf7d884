package kubelet

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/winddown-dev/winddown/internal/node/trust"
)

// initRoot leads from a pod to the node's files.
const initRoot = "/proc/1/root"

// files is the file system as a kubelet sees it.
type files struct {
	// root is the way to it, and empty for our own.
	root string
	// image means a tree that no node runs. Root acts on nothing in it, so anyone may own it.
	image bool
}

// filesOf prefers a root that outlasts the process.
func filesOf(pid int) files {
	root := fmt.Sprintf("/proc/%d/root", pid)
	if _, err := os.Stat(root); err != nil || sameFile(root, "/") {
		return files{}
	} else if sameFile(root, initRoot) {
		return files{root: initRoot}
	}
	return files{root: root}
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// reach returns the way from here to a file. A kubelet in a container has its files
// mounted from the node, where they stay within reach once that container is gone.
func (f files) reach(path string) string {
	if path == "" || f.root == "" || f.root == "/" {
		return path
	} else if f.image {
		joined, _ := securejoin.SecureJoin(f.root, path) // empty on failure, which opens nothing
		return joined
	}
	resolved, _ := trust.Resolve(f.root, path) // whoever opens the file checks it, and says what is wrong
	for _, lasting := range []string{path, initRoot + path} {
		if f.root != initRoot && sameFile(resolved, lasting) {
			return lasting
		}
	}
	return cmp.Or(resolved, f.root+path)
}

// check takes paths that reach has returned.
func (f files) check(reached ...string) error {
	if f.image {
		return nil
	}
	return trust.IfPresent(reached...)
}

func (f files) has(path string) bool {
	info, err := os.Stat(f.reach(path))
	return err == nil && info.Mode().IsRegular()
}

// read returns nothing of a file that is missing, or that another user could have written.
func (f files) read(path string) string {
	if !f.has(path) || f.check(f.reach(path)) != nil {
		return ""
	}
	text, _ := os.ReadFile(f.reach(path))
	return string(text)
}

// dropIns lists the files of a --config-dir in the kubelet's order, which takes each
// subdirectory in its turn.
func (f files) dropIns(dir string) (paths []string) {
	if dir == "" {
		return nil
	}
	_ = fs.WalkDir(os.DirFS(f.reach(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(name) == ".conf" {
			paths = append(paths, filepath.Join(dir, name))
		}
		return nil // k3s has no such directory until it has started
	})
	return paths
}

package inventory

import (
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/node/trust"
)

// staticFiles reads static pods' manifests, each again only when it changes.
type staticFiles struct {
	log   *zap.Logger
	files map[string]staticFile
}

type staticFile struct {
	info os.FileInfo // nil for a file that is not trusted
	pods []*corev1.Pod
}

// read takes, as the kubelet does, one file or every file in a directory that
// is not hidden. A path that does not exist has no pods.
func (s *staticFiles) read(root string) []*corev1.Pod {
	paths := []string{root}
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, filepath.Join(root, entry.Name()))
		}
	}

	var pods []*corev1.Pod
	before := s.files
	s.files = map[string]staticFile{}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		file, seen := before[path]
		if err := trust.Path(path); err != nil { // a manifest says what to run in its pod, as a hook
			if !seen || file.info != nil {
				s.log.Warn("ignoring a static pod's manifest", zap.Error(err))
			}
			file = staticFile{}
		} else if file.info == nil || !file.info.ModTime().Equal(info.ModTime()) || file.info.Size() != info.Size() {
			file.info = info
			if set, err := manifest.Load(manifest.Input{Paths: []string{path}}); err == nil {
				file.pods = set.Specs()
			} else { // its pod runs on as it was
				s.log.Warn("cannot read a static pod's manifest", zap.Error(err))
			}
		}
		s.files[path] = file
		pods = append(pods, file.pods...)
	}
	return pods
}

package podspec

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/podspec/shell"
)

// bareImages have no entrypoint, so a container's args are its whole command.
var bareImages = []string{"alpine", "busybox", "debian", "ubuntu"}

// ImageName is the last part of an image's repository, as in "envoy".
func ImageName(image string) string {
	image, _, _ = strings.Cut(image, "@")
	name, _, _ := strings.Cut(path.Base(image), ":")
	return name
}

// Command is what c runs, or nil if that is up to its image.
func Command(c *corev1.Container) []string {
	if len(c.Command) == 0 && !slices.Contains(bareImages, ImageName(c.Image)) {
		return nil
	}
	return slices.Concat(c.Command, c.Args)
}

// EndsByOtherMeans reports whether c may well exit in time without acting on its
// stop signal: its hook does more than sleep, or its exit time is declared.
func EndsByOtherMeans(pod *corev1.Pod, c *corev1.Container) bool {
	if _, ok := DeclaredExit(pod, c); ok {
		return true
	}
	return !OnlySleeps(PreStop(c))
}

// OnlySleeps reports whether a hook, which may be nil, does nothing to its container.
func OnlySleeps(hook *corev1.LifecycleHandler) bool {
	if hook == nil || hook.Exec == nil {
		return hook == nil || hook.HTTPGet == nil
	}
	return shell.OnlySleeps(hook.Exec.Command)
}

// Deafness says whether c's command lets its stop signal go unheeded.
func Deafness(pod *corev1.Pod, c *corev1.Container) shell.Deafness {
	if shared := pod.Spec.ShareProcessNamespace; pod.Spec.HostPID || (shared != nil && *shared) || EndsByOtherMeans(pod, c) {
		return shell.Listens
	}
	return shell.AsPID1(Command(c))
}

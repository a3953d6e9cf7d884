package podspec

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/podspec/shell"
)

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

// Deafness says whether c's command lets its stop signal go unheeded, and which program does so.
// A command that ends by itself within the grace period needs no signal. In a pod that
// runs to completion, a command is taken to do so unless it is sure not to.
func Deafness(pod *corev1.Pod, c *corev1.Container) (shell.Deafness, string) {
	command := Command(c)
	if shared := pod.Spec.ShareProcessNamespace; command == nil || pod.Spec.HostPID || (shared != nil && *shared) || EndsByOtherMeans(pod, c) {
		return shell.Listens, ""
	}
	_, certain := shell.Length(command)
	if (certain || (RunsToCompletion(pod) && !restartsAlways(c))) && !shell.Outlasts(command, Grace(pod)) {
		return shell.Listens, ""
	}
	return AsPID1(c)
}

// Idles reports whether c only keeps its pod alive, so that it has no work to lose and serves nothing.
func Idles(c *corev1.Container) bool {
	return OnlySleeps(PreStop(c)) && (shell.OnlySleeps(Command(c)) || ImageName(c.Image) == "pause")
}

// AsPID1 says how c's command takes a stop signal, whatever else may end it.
func AsPID1(c *corev1.Container) (shell.Deafness, string) {
	return shell.AsPID1(Command(c), parseImage(c.Image).base())
}

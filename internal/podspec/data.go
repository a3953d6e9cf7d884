package podspec

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/ordering"
)

// The cluster autoscaler's annotations by which a pod gives up all of its local volumes,
// or those that it lists.
const (
	SafeToEvict        = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	SafeToEvictVolumes = SafeToEvict + "-local-volumes"
)

var (
	// systemDirs are on every node, and hold none of a pod's data.
	systemDirs = []string{
		"/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/opt/cni", "/proc", "/run", "/sbin", "/sys", "/usr",
		"/var/lib/containerd", "/var/lib/docker", "/var/lib/kubelet", "/var/lock", "/var/log", "/var/run",
	}
	// scratchDirs are where programs keep temporary files, sockets, caches, logs and generated config.
	scratchDirs = []string{"/dev/shm", "/etc", "/run", "/tmp", "/var/cache", "/var/lock", "/var/log", "/var/run", "/var/tmp"}
	// scratchNames say the same of a directory anywhere else.
	scratchNames = []string{".cache", "cache", "caches", "conf.d", "run", "scratch", "sock", "socket", "sockets", "temp", "tmp"}
	// injectedVolumes begin the names of the volumes that injectors add, and fill again in every pod.
	injectedVolumes = []string{
		"consul-connect-", "credential-socket", "dapr-", "datadog-auto-instrumentation", "istio-data", "istio-envoy", "kuma-", "linkerd-",
		"opentelemetry-auto-instrumentation", "vault-secrets", "workload-certs", "workload-socket",
	}
)

// WhyHeld says why pod has to keep its object and start again on its node, or is empty: it
// has data there that a plain reboot would keep, and a replacement would not find. isLocal
// tells whether a claim's volume is tied to the node. If it is nil, claims do not count.
func WhyHeld(pod *corev1.Pod, isLocal func(claim string) (bool, error)) string {
	if SkipsDrains(pod) {
		return "it has the label " + drainLabel + ": skip"
	}
	for _, v := range pod.Spec.Volumes {
		if (endsWithPod(v) && !isScratch(pod, v)) || (isHostData(pod, v) && !givesUp(pod, v)) {
			return fmt.Sprintf("volume %s has data on this node (if it may be lost, annotate the pod with %s: %s)", v.Name, SafeToEvictVolumes, v.Name)
		}
		if v.PersistentVolumeClaim == nil || isLocal == nil {
			continue
		}
		if local, err := isLocal(v.PersistentVolumeClaim.ClaimName); err != nil {
			return fmt.Sprintf("it is not known where volume %s is: %v", v.Name, err)
		} else if local {
			return "volume " + v.Name + " has data on this node"
		}
	}
	return ""
}

// LosesDataWithObject reports whether pod has data that even a successor on the same node would not find.
func LosesDataWithObject(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return endsWithPod(v) && !isScratch(pod, v) })
}

// endsWithPod reports whether v outlives a reboot, but not its pod's object.
func endsWithPod(v corev1.Volume) bool {
	return v.Ephemeral != nil || (v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault)
}

func givesUp(pod *corev1.Pod, v corev1.Volume) bool {
	listed := strings.FieldsFunc(pod.Annotations[SafeToEvictVolumes], isSeparator)
	return pod.Annotations[api.ReplaceAnnotation] == api.ReplaceFirst || pod.Annotations[SafeToEvict] == "true" || slices.Contains(listed, v.Name)
}

func isScratch(pod *corev1.Pod, v corev1.Volume) bool {
	if givesUp(pod, v) || slices.ContainsFunc(injectedVolumes, func(prefix string) bool { return strings.HasPrefix(v.Name, prefix) }) {
		return true
	}
	paths, known := writtenAt(pod, v)
	return known && !slices.ContainsFunc(paths, func(p string) bool { return !isScratchPath(p) })
}

func isScratchPath(p string) bool {
	p = path.Join("/", p)
	// A database's or a broker's "log" is its data.
	isLog := (path.Base(p) == "log" || path.Base(p) == "logs") && !isUnder(p, "/var/lib") && !strings.Contains(p, "data")
	return isLog || isUnder(p, scratchDirs...) || slices.Contains(scratchNames, path.Base(p))
}

func isHostData(pod *corev1.Pod, v corev1.Volume) bool {
	if v.HostPath == nil || isUnder(path.Clean(v.HostPath.Path), systemDirs...) {
		return false
	}
	if kind := v.HostPath.Type; kind != nil && (*kind == corev1.HostPathSocket || *kind == corev1.HostPathCharDev) {
		return false
	}
	paths, known := writtenAt(pod, v)
	return !known || len(paths) > 0
}

// writtenAt returns where the containers that keep running may write to v. What only an
// init container writes, it writes again in a replacement. Nothing is known of a volume
// that no container mounts: it may be a block device, or the spec may be from the cache.
func writtenAt(pod *corev1.Pod, v corev1.Volume) (paths []string, known bool) {
	for c, role := range Containers(pod) {
		for _, m := range c.VolumeMounts {
			if m.Name != v.Name {
				continue
			}
			if known = true; role != ordering.Init && !m.ReadOnly {
				paths = append(paths, m.MountPath)
			}
		}
	}
	return paths, known
}

func isUnder(p string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return p == dir || strings.HasPrefix(p, dir+"/") })
}

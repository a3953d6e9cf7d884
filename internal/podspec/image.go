package podspec

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/podspec/shell"
)

// image is a reference without its registry, which a mirror changes.
type image struct {
	// owner is the part of the repository before the name. It is "library" for Docker's official images.
	owner, name, tag string
}

func parseImage(reference string) image {
	reference, _, _ = strings.Cut(reference, "@")
	dir, last := path.Split(reference)
	name, tag, _ := strings.Cut(last, ":")
	if dir == "" || dir == "docker.io/" {
		dir = "library"
	}
	return image{path.Base(dir), name, tag}
}

// is reports whether "owner/name" matches one of the patterns. Either half may end in "*".
func (i image) is(patterns ...string) bool {
	matches := func(pattern, text string) bool {
		prefix, open := strings.CutSuffix(pattern, "*")
		return text == pattern || (open && strings.HasPrefix(text, prefix))
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		owner, name, _ := strings.Cut(pattern, "/")
		return matches(name, i.name) && matches(owner, i.owner)
	})
}

// ImageName is the last part of an image's repository, as in "envoy".
func ImageName(reference string) string { return parseImage(reference).name }

var (
	// bareImages have no entrypoint, so a container's args are its whole command.
	bareImages = []string{"alpine", "busybox", "debian", "ubuntu"}
	// languageImages are official images whose entrypoint, if any, turns into the args.
	languageImages = []string{"golang", "node", "python", "ruby"}
	// serverImages are, like languageImages, built on Debian unless the tag says Alpine, and then lack bash.
	serverImages = []string{"haproxy", "httpd", "nginx", "php", "redis"}

	debianTag = regexp.MustCompile(`bullseye|bookworm|trixie|jammy|noble`)
)

func (i image) isOfficial(names ...[]string) bool {
	return i.owner == "library" && slices.ContainsFunc(names, func(list []string) bool { return slices.Contains(list, i.name) })
}

func (i image) base() shell.Base {
	switch {
	case i.name == "alpine" || i.name == "busybox" || strings.Contains(i.tag, "alpine"):
		return shell.Alpine
	case i.isOfficial(bareImages, languageImages, serverImages) || debianTag.MatchString(i.tag):
		return shell.Debian
	case i.is("*/fedora", "*/centos", "*/rockylinux", "*/almalinux", "*/amazonlinux", "ubi*/*"):
		return shell.RedHat
	default:
		return shell.UnknownBase
	}
}

// Command is what c runs, or nil if that is up to its image.
func Command(c *corev1.Container) []string {
	if i := parseImage(c.Image); len(c.Command) == 0 && !slices.Contains(bareImages, i.name) && !i.isOfficial(languageImages) {
		return nil
	}
	return slices.Concat(c.Command, c.Args)
}

var (
	// shellless images are built from scratch or on a distroless base.
	shellless = []string{
		"distroless/*", "*/pause",
		"coredns/coredns", "k8s.gcr.io/coredns", "registry.k8s.io/coredns",
		"kube-state-metrics/kube-state-metrics", "metrics-server/metrics-server",
		"sig-storage/csi-*", "jetstack/cert-manager-*",
		"cloud-sql-connectors/cloud-sql-proxy", "cloudsql-docker/gce-proxy", "alloydb-connectors/alloydb-auth-proxy", "dapr/daprd", "daprio/daprd",
		"otel/opentelemetry-collector*", "opentelemetry-collector-releases/opentelemetry-collector*", "traefik/whoami",
	}
	// variantWithShell matches the tags under which such an image has a shell after all.
	variantWithShell = regexp.MustCompile(`debug|alpine|buster|bullseye|bookworm|trixie|ubi`)
	// variantWithoutShell matches those under which any image has none.
	variantWithoutShell = regexp.MustCompile(`distroless|chiseled|scratch`)
	// oldSQLProxy matches the tags of that image from when it was built on Alpine.
	oldSQLProxy = regexp.MustCompile(`^1\.(0\d|1[0-5])$`)
	// commonTools are what hooks expect of any image.
	commonTools = []string{"sh", "bash", "ash", "dash", "busybox", "env", "sleep", "kill", "pkill", "killall", "curl", "wget", "touch", "rm", "cat", "echo"}
	toolDirs    = []string{"", "/bin/", "/usr/bin/"}
)

// MissingProgram names the program that c's preStop hook starts and that c's image is
// known to lack, or is empty.
func MissingProgram(c *corev1.Container) string {
	hook := PreStop(c)
	if hook == nil || hook.Exec == nil || len(hook.Exec.Command) == 0 {
		return ""
	}
	dir, name := path.Split(hook.Exec.Command[0])
	if !slices.Contains(toolDirs, dir) || !ImageLacks(c, name) {
		return ""
	}
	// A volume may bring the program, and a container that starts with a tool has tools.
	if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return strings.Contains(m.MountPath+"/", "/bin/") }) ||
		(len(c.Command) > 0 && ImageLacks(c, path.Base(c.Command[0]))) {
		return ""
	}
	return hook.Exec.Command[0]
}

// ImageLacks reports whether c's image is known not to have a program.
func ImageLacks(c *corev1.Container, program string) bool {
	i := parseImage(c.Image)
	if i.base() == shell.Alpine && i.isOfficial(bareImages, languageImages, serverImages) {
		return program == "bash"
	}
	if i.is("distroless/python*") || (i.name == "gce-proxy" && oldSQLProxy.MatchString(i.tag)) { // some of Python's releases have a shell, for os.system
		return false
	}
	if variantWithoutShell.MatchString(i.tag) { // its tag may also name the system that it was cut from
		return slices.Contains(commonTools, program) && !strings.Contains(i.tag, "debug")
	}
	return slices.Contains(commonTools, program) && !variantWithShell.MatchString(i.tag) && i.is(shellless...)
}

// oldNginx matches the tags of nginx's image from before it had a stop signal of its own.
var oldNginx = regexp.MustCompile(`^1\.(\d|1[0-7]|19\.[0-4])(\D|$)`)

// StopsGracefully reports whether c's stop signal is known to be the one on which
// its server finishes its requests, where SIGTERM would cut them off.
func StopsGracefully(c *corev1.Container) bool {
	if c.Lifecycle != nil && c.Lifecycle.StopSignal != nil {
		return *c.Lifecycle.StopSignal != corev1.SIGTERM
	}
	i := parseImage(c.Image)
	if i.is("library/nginx", "*/nginx-unprivileged") {
		return !oldNginx.MatchString(i.tag)
	}
	return i.is("library/httpd", "library/haproxy", "library/php", "openresty/openresty")
}

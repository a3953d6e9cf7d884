// Package handoverspec reads the annotation that describes a pod's handover.
//
// It touches nothing.
package handoverspec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/yamldoc"
	"github.com/winddown-dev/winddown/ordering"
)

const (
	defaultTimeout = 60
	longestTimeout = 24 * 60 * 60
)

// Spec is the annotation.
type Spec struct {
	Container      string   `json:"container"`
	TimeoutSeconds *int64   `json:"timeoutSeconds"`
	Begin          *Handler `json:"begin"`
	Done           *Handler `json:"done"`
	Undo           *Handler `json:"undo"`
}

// Handler has one action, as in a probe.
type Handler struct {
	Exec    *corev1.ExecAction    `json:"exec"`
	HTTPGet *corev1.HTTPGetAction `json:"httpGet"`
}

// Timeout is the longest that the handover may delay a stop.
func (s Spec) Timeout() time.Duration {
	return time.Duration(*cmp.Or(s.TimeoutSeconds, new(int64(defaultTimeout)))) * time.Second
}

// Parse reads the annotation of pod. Without a container it takes the only main one.
func Parse(text string, pod *corev1.Pod) (Spec, error) {
	file, err := yamldoc.Read(api.HandoverAnnotation, strings.NewReader(text))
	if err != nil {
		return Spec{}, err
	} else if len(file.Documents) != 1 {
		return Spec{}, errors.New(api.HandoverAnnotation + ": want one mapping")
	}
	doc := file.Documents[0]
	spec, unknown, err := yamldoc.Decode[Spec](doc)
	if err != nil {
		return Spec{}, err
	} else if len(unknown) > 0 {
		return Spec{}, unknown[0].Errorf("unknown field %q", unknown[0].Path)
	}

	if spec.Container == "" && len(pod.Spec.Containers) == 1 {
		spec.Container = pod.Spec.Containers[0].Name
	}
	var container *corev1.Container
	for c, role := range podspec.Containers(pod) {
		if c.Name == spec.Container && (role == ordering.Main || role == ordering.Sidecar) {
			container = c
		}
	}
	at := func(key string) *yamldoc.Value { return cmp.Or(doc.Get(key), doc) }
	switch seconds := spec.TimeoutSeconds; {
	case container == nil:
		return Spec{}, at("container").Errorf("container: want a main container or a sidecar of the pod, found %q", spec.Container)
	case seconds != nil && (*seconds < 1 || *seconds > longestTimeout):
		return Spec{}, at("timeoutSeconds").Errorf("timeoutSeconds: want 1 to %d", longestTimeout)
	case spec.Done == nil:
		return Spec{}, doc.Errorf("done: a handover needs this handler")
	}
	for i, handler := range []*Handler{spec.Begin, spec.Done, spec.Undo} {
		if err := handler.check(container, pod.Spec.HostNetwork); err != nil {
			key := []string{"begin", "done", "undo"}[i]
			return Spec{}, at(key).Errorf("%s: %v", key, err)
		}
	}
	return spec, nil
}

func (h *Handler) check(c *corev1.Container, hostNetwork bool) error {
	switch {
	case h == nil:
		return nil
	case (h.Exec == nil) == (h.HTTPGet == nil):
		return errors.New("want either exec or httpGet")
	case h.Exec != nil && len(h.Exec.Command) == 0:
		return errors.New("exec has no command")
	case h.Exec != nil:
		return nil
	case h.HTTPGet.Host != "":
		return errors.New("httpGet takes no host: it goes to the pod's own address")
	case !slices.Contains([]string{"", "HTTP", "HTTPS"}, strings.ToUpper(string(h.HTTPGet.Scheme))):
		return errors.New("the scheme of httpGet is HTTP or HTTPS") // anything else could spell another host
	}
	// On the host network, any other port is not the pod's own.
	port := h.HTTPGet.Port
	declared := slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool {
		return port == intstr.FromInt32(p.ContainerPort) || (p.Name != "" && port == intstr.FromString(p.Name))
	})
	if number := port.IntValue(); !declared && (hostNetwork || number < 1 || number > 65535) {
		return fmt.Errorf("the container declares no port %q", port.String())
	}
	return nil
}

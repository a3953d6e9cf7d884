package manifest

import (
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
)

// resolve applies what the objects of a Set say of each other. classes has the
// PriorityClasses of all scopes.
func (s *Set) resolve(classes map[string]int32) {
	workloads := map[string]bool{}
	manifests := map[string]*Pod{}
	for i, p := range s.Pods {
		if p.Template {
			workloads[p.workload] = true
		} else if p.Annotations[podspec.ConfigMirror] == "" && p.UID == "" {
			manifests[podspec.Key(p.Pod)] = &s.Pods[i]
		}
	}

	// A mirror pod has a priority that the kubelet never sees, so the manifest
	// stands for both. A Deployment stands for its ReplicaSets likewise.
	dropped := make([]bool, len(s.Pods))
	for i, p := range s.Pods {
		dropped[i] = workloads[p.controller] && p.controller != p.workload
		if m := manifests[strings.TrimSuffix(podspec.Key(p.Pod), "-"+p.Spec.NodeName)]; m != nil && p.Annotations[podspec.ConfigMirror] != "" {
			dropped[i], m.Status = true, p.Status
			m.markStatic()
		}
	}
	kept := s.Pods[:0]
	for i, p := range s.Pods {
		if !dropped[i] {
			s.resolvePriority(p, classes)
			kept = append(kept, p)
		}
	}
	s.Pods = kept
	s.resolveRelated()
}

// resolvePriority does what admission will do, which a static pod skips.
func (s *Set) resolvePriority(p Pod, classes map[string]int32) {
	system, isSystem := podspec.SystemPriorities[p.Spec.PriorityClassName]
	if !p.Template && p.UID == "" && (inStaticPodPath(p.File) || (isSystem && p.Spec.HostNetwork)) {
		p.markStatic()
	}
	priority, defined := s.priorities[p.Spec.PriorityClassName]
	if !defined && p.Spec.PriorityClassName != "" {
		priority, defined = classes[p.Spec.PriorityClassName]
	}
	switch {
	case p.Spec.Priority != nil || podspec.IsStatic(p.Pod):
	case isSystem && p.Template: // a bare Pod with a system class may well be static
		p.Spec.Priority = &system
	case defined && !isSystem:
		p.Spec.Priority = &priority
	}
}

func (p Pod) markStatic() { metav1.SetMetaDataAnnotation(&p.ObjectMeta, podspec.ConfigSource, "file") }

func inStaticPodPath(file string) bool {
	if absolute, err := filepath.Abs(file); err == nil && file != stdinName {
		file = absolute
	}
	return slices.ContainsFunc([]string{"etc/kubernetes/manifests", "agent/pod-manifests"}, func(dir string) bool {
		return strings.HasSuffix(filepath.Dir(file), dir)
	})
}

// Package manifest reads pods, workloads and lists from files, and remembers where
// each pod was written.
//
// It touches the paths that it is given, and only reads them. It runs kustomize,
// kubectl or helm when it is asked to.
package manifest

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
)

// Pod is a pod, or a workload's template under the workload's name.
type Pod struct {
	*corev1.Pod
	// Template says that it comes from a workload.
	Template bool
	// Replicas is the most pods that its workload runs, or 0 if the manifests do not say.
	Replicas int
	// Patched has the fields that a kustomization in the input sets, so that the file does not show their values.
	Patched []string
	// File is empty for a pod that was read from a cluster.
	File string
	Line int

	lines []fieldLine
	// workload and controller name the object that it was read from, and that
	// object's controller, as "kind namespace/name".
	workload, controller string
	// template is the one that helm says it was rendered from.
	template string
	faulty   bool
}

type fieldLine struct {
	container, field string
	line             int
}

// LineOf returns the line of a container's field, or with no container of the
// pod's. Failing that, it returns the container's or the pod's own line.
func (p Pod) LineOf(container, field string) int {
	var exact, enclosing int
	for _, l := range p.lines {
		if l.container == container && l.field == field {
			exact = l.line
		} else if l.container == container && l.field == "" {
			enclosing = l.line
		}
	}
	return cmp.Or(exact, enclosing, p.Line)
}

// Set is what some inputs held.
type Set struct {
	Pods     []Pod
	Services []corev1.Service
	Related
	// Warnings are about input that may be meant as it is.
	Warnings []error
	// Faults are manifests that cannot be read, and mistakes by which a pod stops
	// otherwise than its author meant. Pods has what the kubelet would make of the latter.
	Faults []error
	// Input says what the pods leave out.
	Input api.Input

	scopes         []*Set
	kustomizations kustomizations
	priorities     map[string]int32 // by class; "" is the global default
	// objects counts the whole ones, and patches those that are only a part of one.
	objects, patches int

	// These describe the file, and the document in it, that is being read.
	dir, template string
	inDirectory   bool
}

// Specs returns the pods without their positions.
func (s *Set) Specs() []*corev1.Pod {
	specs := make([]*corev1.Pod, len(s.Pods))
	for i, p := range s.Pods {
		specs[i] = p.Pod
	}
	return specs
}

// Of returns the Set of objects that were read from a cluster.
func Of(pods []*corev1.Pod, services []corev1.Service) *Set {
	s := &Set{Services: services}
	for _, pod := range pods {
		s.Pods = append(s.Pods, Pod{Pod: pod})
	}
	return s
}

func (s *Set) mergeObjects(part *Set) {
	s.Pods, s.Services = append(s.Pods, part.Pods...), append(s.Services, part.Services...)
	s.add(part.Related)
	s.addPriorities(part.priorities)
}

func (s *Set) addPriorities(priorities map[string]int32) {
	if s.priorities == nil {
		s.priorities = map[string]int32{}
	}
	maps.Copy(s.priorities, priorities)
}

// mergeNotes takes what part says about its input.
func (s *Set) mergeNotes(part *Set) {
	s.Warnings, s.Faults = append(s.Warnings, part.Warnings...), append(s.Faults, part.Faults...)
	s.objects, s.patches = s.objects+part.objects, s.patches+part.patches
	s.Input.BrokenFiles, s.Input.Unseen = append(s.Input.BrokenFiles, part.Input.BrokenFiles...), append(s.Input.Unseen, part.Input.Unseen...)
	s.countPassedOver(part.Input.PassedOver)
}

package manifest

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/yamldoc"
)

// MaxContainers is the most containers that one pod may have.
const MaxContainers = 500

// owners maps the built-in workloads to the kind that will own their pods.
var owners = map[string]string{
	"Deployment": "ReplicaSet", "ReplicaSet": "ReplicaSet", "StatefulSet": "StatefulSet", "DaemonSet": "DaemonSet",
	"Job": "Job", "CronJob": "Job", "ReplicationController": "ReplicationController", "PodTemplate": "PodTemplate",
}

// object reads one object. The items of a typed list may leave out their kind.
func (s *Set) object(v *yamldoc.Value, defaultKind string) error {
	kind := cmp.Or(v.Get("kind").String(), defaultKind)
	switch {
	case v.Kind == yamldoc.Sequence:
		return s.items(v, defaultKind)
	case v.Kind != yamldoc.Mapping || kind == "":
		return v.Errorf("not a Kubernetes object: it has no kind")
	case strings.HasSuffix(kind, "List") && !v.Get("items").IsNull():
		return s.object(v.Get("items"), strings.TrimSuffix(kind, "List"))
	case kind == "PriorityClass":
		return s.priorityClass(v)
	case kind == "Pod":
		return s.pod(v, v, kind)
	}

	template := cmp.Or(v.Get("spec", "jobTemplate", "spec", "template"), v.Get("spec", "template"), v.Get("template"))
	switch _, builtIn := owners[kind]; {
	case builtIn && template.IsNull():
		return v.Errorf("%s has no pod template", kind)
	case builtIn:
		return s.pod(v, template, kind)
	case template.Get("spec", "containers") != nil:
		// A custom workload need not follow the API's rules for pods.
		if err := s.pod(v, template, kind); err != nil {
			s.Warnings = append(s.Warnings, v.Errorf("skipped this %s: %v", kind, err))
		}
	}
	return nil
}

func (s *Set) items(list *yamldoc.Value, kind string) error {
	for _, item := range list.Children {
		if err := s.object(item, kind); err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) priorityClass(v *yamldoc.Value) error {
	class, _, err := yamldoc.Decode[schedulingv1.PriorityClass](v)
	s.priorities[class.Name] = class.Value
	if class.GlobalDefault {
		s.priorities[""] = class.Value
	}
	return err
}

// pod reads template, which is object itself if that is a Pod.
func (s *Set) pod(object, template *yamldoc.Value, kind string) error {
	spec, unknown, err := yamldoc.Decode[corev1.Pod](template)
	if err != nil {
		return err
	}
	s.Warnings = append(s.Warnings, unknown...)

	p := Pod{Pod: &spec, Template: template != object, File: object.File, Line: object.Line, ContainerLines: map[string]int{}}
	meta := object.Get("metadata")
	p.Name = cmp.Or(meta.Get("name").String(), meta.Get("generateName").String())
	p.Namespace = cmp.Or(meta.Get("namespace").String(), metav1.NamespaceDefault)
	if p.Name == "" {
		return object.Errorf("%s has no metadata.name", kind)
	}
	if p.Template {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: cmp.Or(owners[kind], kind), Name: p.Name, Controller: new(true)}}
		for _, claim := range cmp.Or(object.Get("spec", "volumeClaimTemplates"), &yamldoc.Value{}).Children {
			p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{
				Name:         claim.Get("metadata", "name").String(),
				VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}},
			})
		}
	}
	if len(p.Spec.Containers) == 0 {
		return template.Errorf("%s %q has no containers", kind, p.Name)
	}
	if err := p.locateContainers(template.Get("spec")); err != nil {
		return err
	}
	if err := s.checkAnnotations(p, template.Get("metadata", "annotations")); err != nil {
		return err
	}
	s.Pods = append(s.Pods, p)
	return nil
}

func (p Pod) locateContainers(spec *yamldoc.Value) error {
	for _, list := range []string{"initContainers", "containers", "ephemeralContainers"} {
		for _, c := range cmp.Or(spec.Get(list), &yamldoc.Value{}).Children {
			name := c.Get("name").String()
			switch _, twice := p.ContainerLines[name]; {
			case name == "":
				return c.Errorf("a container of %q has no name", p.Name)
			case twice:
				return c.Errorf("%q has two containers named %q", p.Name, name)
			case len(p.ContainerLines) == MaxContainers:
				return c.Errorf("%q has more than the limit of %d containers", p.Name, MaxContainers)
			}
			p.ContainerLines[name] = c.Line
		}
	}
	return nil
}

func (s *Set) checkAnnotations(p Pod, annotations *yamldoc.Value) error {
	for _, a := range cmp.Or(annotations, &yamldoc.Value{}).Children {
		prefix, container, _ := strings.Cut(a.Key, "/")
		if prefix+"/" != podspec.ExitAfterPrefix && prefix+"/" != podspec.PreStopTakesPrefix {
			continue
		}
		if _, err := podspec.ParseDeclared(a.Text); err != nil {
			return a.Errorf("annotation %s: %v", a.Key, err)
		}
		if _, ok := p.ContainerLines[container]; !ok {
			// Not an error, as a webhook may inject the container later.
			s.Warnings = append(s.Warnings, a.Errorf("annotation %s names no container of %q", a.Key, p.Name))
		}
	}
	return nil
}

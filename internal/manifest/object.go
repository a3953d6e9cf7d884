package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/yamldoc"
)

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
	case strings.HasSuffix(kind, "List") && !v.Get("items").IsNull() && (isBuiltIn(v) || v.Get("items", "0", "metadata") != nil):
		return s.object(v.Get("items"), strings.TrimSuffix(kind, "List"))
	}

	if v.Kind != yamldoc.Mapping || kind == "" {
		if s.inDirectory && (v.Get("apiVersion") == nil || v.Get("metadata") == nil) {
			return nil
		} else if v.Get("items") != nil {
			return v.Errorf(`it has items but no "kind: List", so is it cut off?`)
		}
		return v.Errorf("not a Kubernetes object: it has no kind")
	}
	template := cmp.Or(v.Get("spec", "jobTemplate", "spec", "template"), v.Get("spec", "template"), v.Get("template"))
	switch {
	case s.inDirectory && v.Get("apiVersion") == nil && v.Get("metadata") == nil:
		return nil // a chart's values may choose a kind
	case s.inDirectory && isWorkload(v, kind) && isPatch(v, kind, template):
		s.patches++
		return nil
	}

	s.objects++
	switch _, builtIn := owners[kind]; {
	case s.related(v, kind):
		return nil
	case !isBuiltIn(v):
		s.custom(v, kind)
		return nil
	case kind == "PriorityClass":
		return s.priorityClass(v)
	case kind == "Service":
		return s.service(v)
	case kind == "Pod":
		return s.pod(source{object: v, template: v, kind: kind})
	case builtIn && template.IsNull():
		return v.Errorf("%s has no pod template", kind)
	case builtIn:
		return s.pod(source{object: v, template: template, kind: kind})
	case v.Get("spec", "containers") != nil && (resembles(kind, "Pod") || v.Get("apiVersion").String() == "v1"):
		return v.Get("kind").Errorf(`unknown kind %q: did you mean "Pod"?`, kind)
	default:
		s.custom(v, kind)
		return nil
	}
}

// isBuiltIn is false for a custom kind, which may have a built-in one's name.
func isBuiltIn(object *yamldoc.Value) bool {
	group, _, grouped := strings.Cut(object.Get("apiVersion").String(), "/")
	return !grouped || !strings.Contains(group, ".") || group == schedulingv1.GroupName
}

// isWorkload reports whether object is a Pod or a built-in workload.
func isWorkload(object *yamldoc.Value, kind string) bool {
	return isBuiltIn(object) && (owners[kind] != "" || kind == "Pod")
}

// isPatch reports whether a workload is only a part of one, as kubectl and kustomize
// apply them. A patch leaves out the selector, and the containers or their images.
func isPatch(object *yamldoc.Value, kind string, template *yamldoc.Value) bool {
	containers := cmp.Or(template, object).Get("spec", "containers").Each()
	if strings.Contains(strings.ToLower(filepath.Base(filepath.Dir(object.File))+"/"+filepath.Base(object.File)), "patch") {
		return len(containers) == 0 || slices.ContainsFunc(containers, func(c *yamldoc.Value) bool { return c.Get("image") == nil })
	}
	return len(containers) == 0 && kind != "Pod" && object.Get("spec", "selector") == nil
}

func (s *Set) items(list *yamldoc.Value, kind string) error {
	if s.inDirectory && kind == "" && list.Get("0", "kind") == nil {
		return nil // a playbook, a JSON patch or the like
	}
	var errs []error
	for _, item := range list.Children {
		errs = append(errs, s.object(item, kind))
	}
	return errors.Join(errs...)
}

func (s *Set) priorityClass(v *yamldoc.Value) error {
	class, _, err := yamldoc.Decode[schedulingv1.PriorityClass](v)
	s.addPriorities(map[string]int32{class.Name: class.Value})
	if class.GlobalDefault {
		s.priorities[""] = class.Value
	}
	return err
}

func (s *Set) service(v *yamldoc.Value) error {
	spec, _, err := yamldoc.Decode[corev1.ServiceSpec](v.Get("spec"))
	if err != nil {
		s.Warnings = append(s.Warnings, fmt.Errorf("%w; skipped this Service", err))
		return nil
	}
	service := corev1.Service{ObjectMeta: metaOf(v), Spec: spec}
	if delay := v.Get("metadata", "annotations", api.TrafficDelayAnnotation); delay != nil {
		if _, err := graph.CheckAnnotation(delay.Key, delay.Text); err != nil {
			s.Faults = append(s.Faults, delay.Errorf("annotation %s: %v", delay.Key, err))
		}
	}
	s.Services = append(s.Services, service)
	return nil
}

func nameOf(object *yamldoc.Value) metav1.ObjectMeta {
	meta := object.Get("metadata")
	return metav1.ObjectMeta{
		Name:      cmp.Or(meta.Get("name").String(), meta.Get("generateName").String()),
		Namespace: cmp.Or(meta.Get("namespace").String(), metav1.NamespaceDefault),
	}
}

// custom reads the pod templates of a kind that need not follow the API's rules
// for pods. If there are several, each is named after where it was found.
func (s *Set) custom(object *yamldoc.Value, kind string) {
	sources := templatesIn(object.Get("spec"), "")
	if len(sources) == 0 {
		s.notePodMaker(object, kind)
	}
	for _, from := range sources {
		from.object, from.kind = object, kind
		if len(sources) == 1 {
			from.part = ""
		}
		faults := len(s.Faults)
		if err := s.pod(from); err != nil {
			s.Warnings = append(s.Warnings, fmt.Errorf("%w; skipped this %s", err, kind))
		}
		s.Warnings, s.Faults = append(s.Warnings, s.Faults[faults:]...), s.Faults[:faults]
	}
}

func templatesIn(v *yamldoc.Value, part string) (found []source) {
	for i, child := range v.Each() {
		isTemplate := strings.HasSuffix(strings.ToLower(child.Key), "template")
		containers := child.Get("spec", "containers")
		switch {
		case isTemplate && containers != nil:
			// A policy's pattern looks much the same, but for its wildcards.
			if !slices.ContainsFunc(containers.Children, func(c *yamldoc.Value) bool {
				return strings.ContainsAny(c.Get("name").String(), "*?{") || c.Get("(name)") != nil
			}) {
				found = append(found, source{template: child, part: cmp.Or(part, strings.ToLower(child.Key))})
			}
		case v.Kind == yamldoc.Sequence:
			found = append(found, templatesIn(child, cmp.Or(child.Get("name").String(), child.Get("groupName").String(), fmt.Sprint(part, i)))...)
		case isTemplate || child.Key == "spec":
			found = append(found, templatesIn(child, part)...)
		case !slices.Contains([]string{"rules", "versions"}, child.Key): // policies and schemas
			found = append(found, templatesIn(child, strings.ToLower(child.Key))...)
		}
	}
	return found
}

package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/yamldoc"
)

// homes are the places of the fields that decide how a pod stops.
var homes = []struct {
	place  string
	fields []string
}{
	{"in the pod's spec", []string{
		"terminationGracePeriodSeconds", "initContainers", "containers", "priorityClassName", "priority", "hostNetwork", "shareProcessNamespace",
	}},
	{"on a container", []string{"lifecycle", "restartPolicy", "command"}},
	{"under a container's lifecycle", []string{"preStop"}},
	{"under the pod's metadata", []string{"annotations"}},
}

// resembles allows for a wrong case, and a slip in every eight letters.
func resembles(word, wanted string) bool {
	slips := (len(wanted) + 4) / 8
	if max(len(word)-len(wanted), len(wanted)-len(word)) > slips {
		return false
	}
	return levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(wanted)) <= slips
}

// mistake says how key is a misspelt or misplaced field of homes, or is empty.
func mistake(key string) string {
	for _, home := range homes {
		for _, field := range home.fields {
			if key == field {
				return "it belongs " + home.place
			} else if resembles(key, field) || (len(key) > 15 && strings.HasPrefix(field, key)) {
				return fmt.Sprintf("did you mean %q, %s?", field, home.place)
			}
		}
	}
	return ""
}

var (
	// shallow matches a field of a pod, its metadata, its spec, a container or a lifecycle.
	shallow   = regexp.MustCompile(`^(metadata\.|spec\.(\w+ontainers\[\d+\]\.(lifecycle\.)?)?)?[^.]+$`)
	inPreStop = regexp.MustCompile(`\.lifecycle\.([^.]+$|preStop\.)`)
)

// checkFields sorts unknown fields into faults and warnings. Most of the latter
// are only newer than this release.
func (s *Set) checkFields(from source, unknown []yamldoc.Unknown) {
	for _, u := range unknown {
		switch hint := mistake(u.Key); {
		case hint != "" && (shallow.MatchString(u.Path) || slices.Contains([]string{"lifecycle", "preStop", "terminationGracePeriodSeconds"}, u.Key)):
			s.Faults = append(s.Faults, u.Errorf("unknown field %q: %s", u.Path, hint))
		case inPreStop.MatchString(u.Path) && !resembles(u.Key, "postStart"):
			s.Faults = append(s.Faults, u.Errorf("unknown field %q: a hook is lifecycle.preStop with exec.command, httpGet or sleep.seconds", u.Path))
		default:
			s.Warnings = append(s.Warnings, u.Errorf("unknown field %q", u.Path))
		}
	}
	if _, builtIn := owners[from.kind]; !builtIn {
		return
	}
	for _, v := range slices.Concat(from.object.Children, from.object.Get("spec").Each(), from.object.Get("spec", "jobTemplate", "spec").Each()) {
		if hint := mistake(v.Key); hint != "" {
			s.Faults = append(s.Faults, v.Errorf("%q is outside the pod template: %s", v.Key, hint))
		}
	}
	for _, a := range from.object.Get("metadata", "annotations").Each() {
		if declares(a.Key) || a.Key == api.HandoverAnnotation {
			s.Faults = append(s.Faults, a.Errorf("annotation %s is on the %s: it belongs on the pod template", a.Key, from.kind))
		}
	}
}

// helmAction is one that YAML lets through, inside a text.
var helmAction = regexp.MustCompile(`\{\{-?\s*(\$?\.(Values|Release|Chart)\b|(include|template|tpl) )`)

func (s *Set) checkContainers(p Pod, spec *yamldoc.Value) {
	unrendered := func(line int, texts ...string) {
		if slices.ContainsFunc(texts, helmAction.MatchString) {
			s.Faults = append(s.Faults, &yamldoc.Error{File: p.File, Line: line, Cause: yamldoc.Unrendered})
		}
	}
	unrendered(p.Line, p.Name, p.Namespace)
	unrendered(p.LineOf("", "priorityClassName"), p.Spec.PriorityClassName)
	for c := range podspec.Containers(p.Pod) {
		if hook := podspec.PreStop(c); hook != nil && hook.Exec != nil {
			unrendered(p.LineOf(c.Name, "preStop"), hook.Exec.Command...)
		}
	}
	for _, c := range spec.Get("containers").Each() {
		if policy := c.Get("restartPolicy"); policy.String() == "Always" {
			s.Warnings = append(s.Warnings, policy.Errorf("this is no sidecar: one belongs under initContainers"))
		}
	}
	for _, c := range spec.Get("initContainers").Each() {
		policy := c.Get("restartPolicy")
		if text := corev1.RestartPolicy(policy.String()); !slices.Contains([]corev1.RestartPolicy{"", "Always", "Never", "OnFailure"}, text) {
			s.Faults = append(s.Faults, policy.Errorf(`restartPolicy %q: a sidecar has "Always"`, text))
		} else if hook := c.Get("lifecycle", "preStop"); hook != nil && text != "Always" {
			s.Faults = append(s.Faults, hook.Errorf(`an init container takes a preStop hook only as a sidecar, with "restartPolicy: Always"`))
		}
	}
}

func declares(annotation string) bool {
	return strings.HasPrefix(annotation, api.ExitAfterPrefix) || strings.HasPrefix(annotation, api.PreStopTakesPrefix)
}

// otherAnnotations are a pod's that need no check here. The controller and the chart write the last two.
var otherAnnotations = []string{api.IgnoreAnnotation, api.HandoverAnnotation, api.SurgedAnnotation, "winddown.dev/config-checksum"}

func (s *Set) checkAnnotations(p Pod, annotations *yamldoc.Value) error {
	for _, a := range annotations.Each() {
		domain, container, _ := strings.Cut(a.Key, "/")
		if known, err := graph.CheckAnnotation(a.Key, a.Text); err != nil {
			return a.Errorf("annotation %s: %v", a.Key, err)
		} else if known {
			continue
		}
		if !declares(a.Key) {
			if strings.Contains(strings.ToLower(domain), "winddown") && !slices.Contains(otherAnnotations, a.Key) {
				s.Warnings = append(s.Warnings, a.Errorf("unknown annotation %s", a.Key))
			}
			continue
		}
		if _, err := podspec.ParseDeclared(a.Text); err != nil {
			return a.Errorf("annotation %s: %v", a.Key, err)
		}
		if podspec.Container(p.Pod, container) == nil {
			// Not a fault, as a webhook may inject the container later.
			s.Warnings = append(s.Warnings, a.Errorf("annotation %s names no container of %q", a.Key, p.Name))
		}
	}
	return nil
}

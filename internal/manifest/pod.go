package manifest

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/yamldoc"
)

// maxContainers is the most containers that one pod may have.
const maxContainers = 500

// source is where a pod is written. A Pod is its own template.
type source struct {
	object, template *yamldoc.Value
	kind             string
	// part tells apart the templates of an object that has several.
	part string
}

func (s *Set) pod(from source) error {
	object, template := from.object, from.template
	spec, unknown, err := yamldoc.Decode[corev1.Pod](template)
	if err != nil {
		return err
	}
	p := Pod{Pod: &spec, Template: template != object, File: object.File, Line: object.Line, template: s.template}
	meta := nameOf(object)
	p.Name, p.Namespace = meta.Name, meta.Namespace
	if p.Name == "" {
		return object.Errorf("%s has no metadata.name", from.kind)
	}
	if p.Template {
		p.adopt(from)
	}
	if len(p.Spec.Containers) == 0 {
		return template.Errorf("%s %q has no containers", from.kind, p.Name)
	}
	if c := &p.Spec.Containers[0]; c.Name == "" && !isBuiltIn(object) {
		c.Name = "user-container" // as Knative calls it
	}
	if err := p.locate(template); err != nil {
		return err
	}
	faults := len(s.Faults)
	s.checkFields(from, unknown)
	s.checkContainers(p, template.Get("spec"))
	if err := s.checkAnnotations(p, template.Get("metadata", "annotations")); err != nil {
		return err
	}
	p.faulty = len(s.Faults) > faults && isWorkload(object, from.kind)
	podspec.Slim(p.Pod)
	s.Pods = append(s.Pods, p)
	return nil
}

// adopt does to a template what its workload's controller will do.
func (p *Pod) adopt(from source) {
	p.workload = from.kind + " " + podspec.Key(p.Pod)
	for _, owner := range from.object.Get("metadata", "ownerReferences").Each() {
		if owner.Get("controller").String() == "true" {
			p.controller = fmt.Sprintf("%s %s/%s", owner.Get("kind"), p.Namespace, owner.Get("name"))
		}
	}
	p.OwnerReferences = []metav1.OwnerReference{{Kind: cmp.Or(owners[from.kind], from.kind), Name: p.Name, Controller: new(true)}}
	if owner := owners[from.kind]; owner == "ReplicaSet" || owner == "StatefulSet" || owner == "ReplicationController" || from.kind == "Rollout" {
		p.Replicas = count(from.object.Get("spec", "replicas"), 1)
	}
	if from.part != "" {
		p.Name, p.Line = p.Name+"-"+from.part, from.template.Line
	}
	for _, claim := range from.object.Get("spec", "volumeClaimTemplates").Each() {
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{
			Name:         claim.Get("metadata", "name").String(),
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}},
		})
	}
	strategy := from.object.Get("spec", "strategy")
	surge := strategy.Get("rollingUpdate", "maxSurge").String()
	if (strategy.Get("type").String() == "Recreate" || surge == "0" || surge == "0%") && p.Annotations[api.ReplaceAnnotation] == "" {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, api.ReplaceAnnotation, api.ReplaceAfter)
	}
	// Silencing a finding on the workload itself spares it a rollout.
	if ignored := from.object.Get("metadata", "annotations", api.IgnoreAnnotation); ignored != nil {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, api.IgnoreAnnotation, p.Annotations[api.IgnoreAnnotation]+","+ignored.String())
	}
}

// locate notes the lines that findings point to.
func (p *Pod) locate(template *yamldoc.Value) error {
	spec := template.Get("spec")
	note := func(container string, fields ...*yamldoc.Value) {
		for _, v := range fields {
			if v != nil {
				p.lines = append(p.lines, fieldLine{container, v.Key, v.Line})
			}
		}
	}
	note("", spec.Get("terminationGracePeriodSeconds"), spec.Get("priorityClassName"))
	for _, key := range []string{api.HandoverAnnotation, api.StopAfterAnnotation, api.StopBeforeAnnotation} {
		note("", template.Get("metadata", "annotations", key))
	}
	seen := map[string]bool{}
	for _, list := range []string{"initContainers", "containers", "ephemeralContainers"} {
		for i, c := range spec.Get(list).Each() {
			name := c.Get("name").String()
			if list == "containers" {
				name = p.Spec.Containers[i].Name
			}
			switch {
			case name == "":
				return c.Errorf("a container of %q has no name", p.Name)
			case seen[name]:
				return c.Errorf("%q has two containers named %q", p.Name, name)
			case len(seen) == maxContainers:
				return c.Errorf("%q has more than the limit of %d containers", p.Name, maxContainers)
			}
			seen[name] = true
			note(name, c, c.Get("lifecycle", "preStop"), c.Get("command"))
		}
	}
	return nil
}

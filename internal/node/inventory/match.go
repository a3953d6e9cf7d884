package inventory

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/runtime"
)

// specs is what the sources held at one moment.
type specs struct {
	files  []manifest.Pod
	static []*corev1.Pod
	node   string
	api    map[string]*corev1.Pod // by the UID that the runtime will have
	synced bool
	cache  *cache
}

func (inv *Inventory) specs() specs {
	s := specs{files: inv.sources.Files, cache: inv.cache, api: map[string]*corev1.Pod{}}
	if inv.sources.Identity != nil {
		identity := inv.sources.Identity()
		s.node, s.static = identity.NodeName, inv.static.read(identity.StaticPodPath)
	}
	if inv.sources.API != nil {
		var pods []*corev1.Pod
		pods, s.synced = inv.sources.API()
		for _, pod := range pods {
			s.api[cmp.Or(pod.Annotations[podspec.ConfigMirror], string(pod.UID))] = pod
		}
	}
	return s
}

// match returns the sandbox's pod, with a spec of its own.
func (s specs) match(sandbox runtime.Sandbox) Pod {
	p := Pod{Source: FromRuntime, Spec: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: sandbox.Labels, Annotations: sandbox.Annotations}}}
	if pod := s.api[sandbox.UID]; pod != nil {
		p = Pod{Source: FromAPI, Spec: pod, Object: pod.UID}
	} else if cached, ok := s.cache.get(sandbox.UID); ok {
		p = Pod{Source: FromCache, Spec: cached.Spec, Object: cached.Object}
	}
	status := p.Spec.Status
	// A mirror pod has a priority that the kubelet never sees, so the manifest
	// wins over it.
	file, static := s.file(sandbox)
	if file != nil {
		p.Source, p.Spec = FromFile, file
	}

	p.Spec, p.Handover = p.Spec.DeepCopy(), sandbox.Annotations[api.HandoverAnnotation]
	p.Spec.Namespace, p.Spec.Name, p.Spec.UID, p.Spec.Status = sandbox.Namespace, sandbox.Name, types.UID(sandbox.UID), status
	if static {
		metav1.SetMetaDataAnnotation(&p.Spec.ObjectMeta, podspec.ConfigSource, "file")
	}
	if podspec.IsStatic(p.Spec) { // deleting a mirror stops nothing
		p.Spec.DeletionTimestamp, p.Spec.DeletionGracePeriodSeconds = nil, nil
	}
	return p
}

func (s specs) file(sandbox runtime.Sandbox) (pod *corev1.Pod, static bool) {
	named := func(pod *corev1.Pod, names ...string) bool {
		return pod.Namespace == sandbox.Namespace && slices.Contains(names, sandbox.Name)
	}
	// A workload's pods add a suffix to its name, and the longest name fits best.
	for _, f := range s.files {
		if named(f.Pod, f.Name, f.Name+"-"+s.node) {
			return f.Pod, false
		}
		if f.Template && f.Namespace == sandbox.Namespace && strings.HasPrefix(sandbox.Name, f.Name+"-") && (pod == nil || len(f.Name) > len(pod.Name)) {
			pod = f.Pod
		}
	}
	if pod != nil || sandbox.Annotations[podspec.ConfigSource] == "api" {
		return pod, false
	}
	for _, pod := range s.static {
		if named(pod, pod.Name+"-"+s.node, pod.Name) {
			return pod, true
		}
	}
	return nil, false
}

package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

var staleReadyAddress = api.Rule{
	ID: "stale-ready-address", Severity: api.Warning,
	Summary: "The API server has a pod as ready that cannot serve.",
	Detail:  "Its Services go on sending it requests. The kubelet does not report a container's end until the whole pod is down, and the node controller leaves pods ready if the kubelet itself reported the node as not ready.",
}

// Pods is a node's pods as its runtime has them, and as the API server does.
type Pods struct {
	Running []inventory.Pod
	Process func(ctx context.Context, containerID string) (runtime.Process, error)
	// These are zero without an API server.
	Kubelet      ordering.KubeletVersion
	Listed       []*corev1.Pod
	NodeNotReady bool
}

// planFindings returns those of plan's findings that have that ID.
func (f *facts) planFindings(set *manifest.Set, scenario plan.Scenario, id string) []api.Finding {
	found := findings.Check(set, scenario.BestCase(), findings.Setting{Kubelet: f.kubelet, Version: f.version})
	return slices.DeleteFunc(found, func(f api.Finding) bool { return f.ID != id })
}

// staticPodFindings reads the manifests, since mirror pods hide the fault.
func (f *facts) staticPodFindings() (found []api.Finding) {
	dir := f.kubelet.StaticPodPath
	if !f.kubelet.On() || dir == "" {
		return nil
	}
	entries, _ := os.ReadDir(f.path(dir)) // a node need have none
	for _, entry := range entries {
		file := filepath.Join(dir, entry.Name())
		if strings.HasPrefix(entry.Name(), ".") || !f.has(file) {
			continue
		}
		if set, err := manifest.Load(manifest.Input{Paths: []string{f.path(file)}}); err == nil { // or the kubelet runs no pod from it
			found = append(found, f.planFindings(set, plan.NodeShutdown(set.Specs(), f.version, f.kubelet), "static-pod-priority")...)
		}
	}
	return found
}

func (f *facts) examinePods(ctx context.Context, list func(context.Context) (Pods, error), enforcer string) (api.Check, []api.Finding) {
	pods, err := list(ctx)
	if err != nil {
		return api.Check{Name: "pods", Skipped: true, Detail: err.Error()}, nil
	}
	f.version = pods.Kubelet
	found := pods.stale()
	var specs []*corev1.Pod
	var seen, hidden int
	for _, pod := range pods.Running {
		specs = append(specs, pod.AsRunning())
		for _, name := range slices.Sorted(maps.Keys(pod.Running)) {
			process, err := pods.Process(ctx, pod.Running[name].ID)
			if err != nil {
				hidden++
				continue
			}
			seen++
			for _, finding := range examineProcess(pod.Spec, podspec.Container(pod.Spec, name), process) {
				found = appendFor(found, finding, pod.Spec, name)
			}
		}
	}
	switch enforcer {
	case "kubelet":
		if f.kubelet.On() {
			found = append(found, f.planFindings(manifest.Of(specs, nil), plan.NodeShutdown(specs, f.version, f.kubelet), graph.GraceCutFinding)...)
		}
	case "":
		off := *f
		off.kubelet.Groups = nil
		found = append(found, off.planFindings(manifest.Of(specs, nil), plan.LeftToSystemd(specs, f.stopTimeout), graph.GraceCutFinding)...)
	}

	detail := fmt.Sprintf("looked at the hooks and signal handlers of %d container(s), and at %d pod(s) in the API server", seen, len(pods.Listed))
	if hidden > 0 {
		detail += fmt.Sprintf("; the processes of %d container(s) could not be seen", hidden)
	}
	return api.Check{Name: "pods", Detail: detail}, found
}

func appendFor(found []api.Finding, f api.Finding, pod *corev1.Pod, container string) []api.Finding {
	if podspec.Ignores(pod.Annotations, f.ID) {
		return found
	}
	f.Namespace, f.Pod, f.Container = pod.Namespace, pod.Name, container
	return append(found, f)
}

func (p Pods) stale() (found []api.Finding) {
	running := map[string]inventory.Pod{}
	for _, pod := range p.Running {
		running[string(pod.Object)] = pod
	}
	for _, pod := range p.Listed {
		if !podspec.IsReady(pod) || pod.DeletionTimestamp != nil || pod.Status.PodIP == "" {
			continue
		}
		var cause string
		for c, role := range podspec.Containers(pod) {
			if _, runs := running[string(pod.UID)].Running[c.Name]; !runs && (role == ordering.Main || role == ordering.Sidecar) {
				cause = fmt.Sprintf("its container %q is not running", c.Name)
			}
		}
		if p.NodeNotReady {
			cause = cmp.Or(cause, "its node is not")
		}
		if cause != "" {
			found = appendFor(found, staleReadyAddress.Finding(fmt.Sprintf("%s is listed as ready, but %s.", pod.Status.PodIP, cause),
				fmt.Sprintf("Bring the kubelet back or, if this lasts:\nkubectl delete pod -n %s %s", pod.Namespace, pod.Name)), pod, "")
		}
	}
	return found
}

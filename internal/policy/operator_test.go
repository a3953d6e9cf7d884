package policy_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/standin"
)

// operated runs pods that a custom resource owns.
func (w *world) operated(kind string, template *corev1.Pod, nodes ...string) *standin.Workload {
	load := w.Workload(kind, template, nodes...)
	for _, pod := range load.Pods {
		pod.OwnerReferences[0].APIVersion = "operator.example/v1"
	}
	return load
}

func TestWhatAnOperatorIsTrustedWith(t *testing.T) {
	pin := func(load *standin.Workload) {
		for _, pod := range load.Pods {
			pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: pod.Spec.NodeName}
		}
	}
	withServer := func(w *world) {
		server := actors.Pod("server", 30, actors.Main("main", "1s"))
		server.Annotations[api.ClassAnnotation] = "storage"
		pin(w.operated("Store", server, "a1").Budgeted(0, 0))
		w.claim(corev1.PersistentVolumeSpec{})
	}
	runAll(t, map[string]scenario{
		"a closed budget":           {func(w *world) { w.operated("Ledger", w.pod, "a1", "b1").Budgeted(0, 0) }, "safe waits-for-operator: moves", "Ledger default/app"},
		"one with a member down":    {func(w *world) { w.operated("Ledger", w.pod, "a1", "b1").Budgeted(0, 1) }, "later disruption-budget-exhausted: stays", ""},
		"two members that can move": {func(w *world) { w.operated("Ledger", w.pod, "a1", "a1", "b1").Budgeted(1, 0) }, "safe waits-for-operator waits-for-operator: moves moves", ""},
		"two members that cannot":   {func(w *world) { pin(w.operated("Ledger", w.pod, "a1", "a1", "b1").Budgeted(1, 0)) }, "unsafe disruption-budget-exhausted: stays stays", "take 2 down"},
		"its only data is in the pod": {func(w *world) {
			w.pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
			w.operated("Ledger", w.pod, "a1", "b1").Budgeted(0, 0)
		}, "unsafe disruption-budget-exhausted: stays", ""},
		"a Service for one member": {func(w *world) {
			load := w.operated("Ledger", w.pod, "a1", "b1")
			load.Pods = load.Pods[:1]
			load.Served()
		}, "safe: stays", ""},
		"one for a pod unlike the others": {func(w *world) {
			load := w.operated("Ledger", w.pod, "a1", "b1")
			load.Pods[1].Spec.Containers, load.Pods = []corev1.Container{{Name: "worker"}}, load.Pods[:1]
			load.Served()
		}, "unsafe service-outage: stays", ""},
		"a volume's user that has data here too": {func(w *world) {
			withServer(w)
			w.pod.Spec.Volumes = append(w.pod.Spec.Volumes, corev1.Volume{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/srv/data"}}})
			w.run("Deployment", "a1")
		}, "safe waits-for-operator waits-for-operator: stays stays", "is not evicted, as volume host has data"},
	})
}

func TestWhichVirtualMachineMigrates(t *testing.T) {
	machine := func(strategy, migratable string) func(*world) {
		return func(w *world) {
			w.pod.Spec.RestartPolicy = corev1.RestartPolicyNever
			w.operated("VirtualMachineInstance", w.pod, "a1").Served()
			w.Add(&unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance", "metadata": map[string]any{"namespace": "default", "name": "app"},
				"spec":   map[string]any{"evictionStrategy": strategy},
				"status": map[string]any{"conditions": []any{map[string]any{"type": "LiveMigratable", "status": migratable}}},
			}})
		}
	}
	runAll(t, map[string]scenario{
		"it may and can": {machine("LiveMigrate", "True"), "safe waits-for-operator: moves", ""},
		"it cannot":      {machine("LiveMigrateIfPossible", "False"), "unsafe service-outage pod-lost: lost", "cannot be migrated"},
		"it may not":     {machine("", "True"), "unsafe service-outage pod-lost: lost", "no evictionStrategy"},
		"it has no room": {func(w *world) {
			w.pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "a1"}
			machine("LiveMigrate", "True")(w)
		}, "unsafe pod-lost: lost", "suits its node selector"},
	})
}

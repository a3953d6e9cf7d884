//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// evictOnce sends one eviction, as a drain does every few seconds.
func (n node) evictOnce(pod corev1.Pod, dryRun ...string) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun}}
	return n.API.PolicyV1().Evictions(pod.Namespace).Evict(n.t.Context(), eviction)
}

// requestSurge asks as the guard does.
func (n node) requestSurge(pod corev1.Pod, holds bool) {
	kubeconfig := n.Kubeconfig()
	api := kube.New(func() kubelet.Identity { return kubelet.Identity{Kubeconfig: kubeconfig} })
	require.NoError(n.t, api.SetCondition(n.t.Context(), kube.RefOf(&pod), kube.Condition{Type: podspec.SurgeRequested, Holds: holds, Reason: podspec.SurgeForEviction}))
}

// awaitOnly returns when the workload has just one pod, which is owned and passes the test.
func (n node) awaitOnly(workload *corev1.Pod, what string, test func(corev1.Pod) bool) {
	n.t.Helper()
	n.Until(workload.Name+" has only "+what, func() bool {
		pods := slices.DeleteFunc(n.Pods(workload), func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
		return len(pods) == 1 && podspec.Owner(&pods[0]) == "ReplicaSet" && !podspec.IsSurged(&pods[0]) && test(pods[0])
	})
}

func TestSurge(t *testing.T) {
	n := start(t, rig.Options{Config: "mode: observe"})
	n.startGuard()
	deploy := func(name string) *corev1.Pod {
		return n.Deploy("Deployment", actors.Pod(name, 30, actors.Main("app", "0s").Serving("tcp")))
	}
	web, full, finished, withdrawn, deleted := deploy("web"), deploy("full"), deploy("finished"), deploy("withdrawn"), deploy("deleted")
	n.Run(kubectl("create", "poddisruptionbudget", "web", "--selector=app=web", "--min-available=1")...)
	old := map[*corev1.Pod]corev1.Pod{}
	for _, workload := range []*corev1.Pod{web, full, finished, withdrawn, deleted} {
		n.awaitOnly(workload, "a ready pod", func(p corev1.Pod) bool { old[workload] = p; return podspec.IsReady(&p) })
	}
	// A dry run shows that the guard is being called only for a pod with a handover.
	n.awaitKnown(n.Deploy("Pod", actors.HandingOver("never", 600, simplePod("guarded"))))
	n.awaitGuarded("guarded")

	require.NoError(t, n.evictOnce(old[full], metav1.DryRunAll))
	require.Empty(t, podspec.Condition(&n.Pods(full)[0], podspec.SurgeRequested), "a dry run starts nothing")

	require.ErrorContains(t, n.evictOnce(old[web]), "its replacement has to be ready first")
	n.Until("the eviction passes", func() bool { return !apierrors.IsTooManyRequests(n.evictOnce(old[web])) })
	assert.True(t, slices.ContainsFunc(n.Pods(web), func(p corev1.Pod) bool { return p.UID != old[web].UID && podspec.IsReady(&p) }), "the replacement is ready first")
	n.awaitOnly(web, "the replacement", func(p corev1.Pod) bool { return p.UID != old[web].UID })

	// On a cordoned node no replacement can come, so the drain is let through.
	n.Run(kubectl("cordon", rig.NodeName)...)
	require.True(t, apierrors.IsTooManyRequests(n.evictOnce(old[full])))
	n.awaitEvent("SurgeUndone", old[full].Name)
	n.awaitOnly(full, "its old pod", func(p corev1.Pod) bool { return p.UID == old[full].UID })
	require.NoError(t, n.evictOnce(old[full]))
	n.Run(kubectl("uncordon", rig.NodeName)...)

	// Without a scheduler the replacements stay pending, so the controller dies in the middle.
	n.Run("systemctl", "stop", "kube-scheduler")
	for _, workload := range []*corev1.Pod{finished, withdrawn, deleted} {
		n.requestSurge(old[workload], true)
		n.Until(workload.Name+" has a replacement", func() bool { return len(n.Pods(workload)) == 2 })
	}
	n.Run("systemctl", "kill", "--signal=KILL", "controller")
	n.Run(kubectl("--namespace=kube-system", "delete", "lease", "winddown-controller")...) // spares the wait for its expiry
	n.requestSurge(old[withdrawn], false)
	n.Run(kubectl("delete", "deployment", deleted.Name)...)
	n.startController("successor")
	n.awaitOnly(withdrawn, "its old pod", func(p corev1.Pod) bool { return p.UID == old[withdrawn].UID })
	n.Run("systemctl", "start", "kube-scheduler")
	n.awaitOnly(finished, "the replacement", func(p corev1.Pod) bool { return p.UID != old[finished].UID && podspec.IsReady(&p) })
	n.Until("the deleted Deployment has no pod", func() bool { return len(n.Pods(deleted)) == 0 })

	_, stderr, _ := n.Try("kubectl", "--kubeconfig="+controllerConfig, "set", "image", "pod/"+old[withdrawn].Name, "app=another")
	assert.Contains(t, stderr, "the controller may change only")
}

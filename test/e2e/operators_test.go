//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/test/actors"
)

// This file has stand-ins for operators. Each tries again in its next step if a call fails.

// operate takes a step five times a second until the test ends.
func (c cluster) operate(step func(context.Context)) {
	var wg sync.WaitGroup
	ctx := c.t.Context()
	wg.Go(func() {
		for again := true; again; again = clock.Sleep(ctx, 200*time.Millisecond) {
			step(ctx)
		}
	})
	c.t.Cleanup(wg.Wait)
}

// customOwner needs no definition, since the garbage collector leaves alone what it cannot look up.
func customOwner(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "operator.example/v1", Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
}

// ensureOn makes the copy of pod for a node, unless it exists.
func (c cluster) ensureOn(ctx context.Context, n node, pod *corev1.Pod) {
	pod = pod.DeepCopy()
	pod.Name, pod.Labels["host"], pod.Spec.NodeSelector = pod.Name+"-"+n.Name, n.Name, map[string]string{corev1.LabelHostname: n.Name}
	pods := c.API.CoreV1().Pods("default")
	if _, err := pods.Get(ctx, pod.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		_, _ = pods.Create(ctx, pod, metav1.CreateOptions{})
	}
}

func (c cluster) isCordoned(ctx context.Context, name string) bool {
	node, err := c.API.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	return err == nil && node.Spec.Unschedulable
}

func (c cluster) expose(name string, selector map[string]string) {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{Selector: selector, Ports: []corev1.ServicePort{{Port: actors.Port}}}}
	_, err := c.API.CoreV1().Services("default").Create(c.t.Context(), service, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// protect has a disruption budget keep the one pod with these labels.
func (c cluster) protect(ctx context.Context, name string, selector map[string]string, owners []metav1.OwnerReference) {
	_, _ = c.API.PolicyV1().PodDisruptionBudgets("default").Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: owners},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: selector}},
	}, metav1.CreateOptions{})
}

func servingPod(name, kind string) *corev1.Pod {
	pod := actors.Replicated(actors.Pod(name, 30, actors.Main("app", "0s").Serving("tcp").SleepHook(2)))
	pod.OwnerReferences = customOwner(kind, name)
	return pod
}

// runDatabase has an instance on each worker, and moves the primary off a cordoned one. That takes a second.
func (c cluster) runDatabase() *corev1.Pod {
	pod, primary := servingPod("db", "Database"), ""
	withRole := func(role string) map[string]string { return map[string]string{"app": "db", "role": role} }
	c.expose("db", withRole("primary"))
	c.expose("db-ro", withRole("replica"))
	c.protect(c.t.Context(), "db-primary", withRole("primary"), pod.OwnerReferences)
	replica := pod.DeepCopy()
	maps.Copy(replica.Labels, withRole("replica"))
	give := func(ctx context.Context, node, role string) {
		_, _ = c.API.CoreV1().Pods("default").Patch(ctx, "db-"+node, types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"labels": {"role": %q}}}`, role), metav1.PatchOptions{})
	}
	c.operate(func(ctx context.Context) {
		for _, worker := range c.workers {
			c.ensureOn(ctx, worker, replica)
		}
		if primary == "" {
			primary = c.workers[0].Name
		} else if next := c.otherWorker(primary).Name; c.isCordoned(ctx, primary) && !c.isCordoned(ctx, next) {
			give(ctx, primary, "replica")
			clock.Sleep(ctx, time.Second)
			primary = next
		}
		give(ctx, primary, "primary")
	})
	return pod
}

func (c cluster) otherWorker(name string) node {
	return c.workers[slices.IndexFunc(c.workers, func(n node) bool { return n.Name != name })]
}

// runMachine has no disruption budget. Its webhook refuses every eviction, and a real one starts a migration.
func (c cluster) runMachine() *corev1.Pod {
	pod, home := servingPod("vm", "VirtualMachineInstance"), c.workers[0]
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	c.expose("vm", pod.Labels)
	var evicted atomic.Value
	c.admitEvictions(func(request *admissionv1.AdmissionRequest) bool {
		runs := slices.ContainsFunc(c.Pods(pod), func(p corev1.Pod) bool { return p.Name == request.Name && p.DeletionTimestamp == nil })
		if runs && !*request.DryRun {
			evicted.Store(request.Name)
		}
		return !runs
	})
	start := func(ctx context.Context, on node) { // nothing in its spec ties it to a node
		copied := pod.DeepCopy()
		copied.Name, copied.Spec.NodeName = "vm-"+on.Name, on.Name
		_, _ = c.API.CoreV1().Pods("default").Create(ctx, copied, metav1.CreateOptions{})
	}
	start(c.t.Context(), home)
	c.operate(func(ctx context.Context) {
		if target := c.otherWorker(home.Name); evicted.Load() == "vm-"+home.Name {
			if start(ctx, target); len(c.readyReplicas(pod)) == 2 && clock.Sleep(ctx, 2*time.Second) {
				_ = c.API.CoreV1().Pods("default").Delete(ctx, "vm-"+home.Name, metav1.DeleteOptions{})
				home = target
			}
		}
	})
	return pod
}

func (c cluster) admitEvictions(allows func(*admissionv1.AdmissionRequest) bool) {
	const address = "127.0.0.1:8445"
	server := &httptest.Server{Listener: c.Listen(address), Config: &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: allows(review.Request)}
			if !review.Response.Allowed {
				review.Response.Result = &metav1.Status{Code: http.StatusTooManyRequests, Message: "it is being migrated"}
			}
			_ = json.NewEncoder(w).Encode(review)
		}
	})}}
	server.StartTLS()
	c.t.Cleanup(server.Close)
	_, err := c.API.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(c.t.Context(), &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "migrations"},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "migrations.operator.example", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNoneOnDryRun),
			ClientConfig: registrationv1.WebhookClientConfig{URL: new("https://" + address), CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
			}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// runStorage has a server on each worker, whose budget goes when its node is cordoned and has no client left.
func (c cluster) runStorage(client *corev1.Pod) *corev1.Pod {
	server := actors.Replicated(actors.Pod("store", 30, actors.Main("app", "0s")))
	server.OwnerReferences, server.Annotations[api.ClassAnnotation] = customOwner("Store", "store"), "storage"
	c.operate(func(ctx context.Context) {
		for _, worker := range c.workers {
			c.ensureOn(ctx, worker, server)
			if hasClient := slices.ContainsFunc(c.Pods(client), func(pod corev1.Pod) bool { return pod.Spec.NodeName == worker.Name }); hasClient || !c.isCordoned(ctx, worker.Name) {
				c.protect(ctx, "store-"+worker.Name, map[string]string{"app": "store", "host": worker.Name}, nil)
			} else {
				_ = c.API.PolicyV1().PodDisruptionBudgets("default").Delete(ctx, "store-"+worker.Name, metav1.DeleteOptions{})
			}
		}
	})
	return server
}

// withSharedClaim gives pod a volume that any node can reach. No container mounts it, so the kubelet does not either.
func (c cluster) withSharedClaim(pod *corev1.Pod) *corev1.Pod {
	size, modes := corev1.ResourceList{"storage": resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	meta := metav1.ObjectMeta{Name: pod.Name}
	_, err := c.API.CoreV1().PersistentVolumes().Create(c.t.Context(), &corev1.PersistentVolume{ObjectMeta: meta, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, PersistentVolumeSource: corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "127.0.0.1", Path: "/"}},
	}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	_, err = c.API.CoreV1().PersistentVolumeClaims("default").Create(c.t.Context(), &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name}}})
	return pod
}

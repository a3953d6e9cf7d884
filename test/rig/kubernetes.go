//go:build linux

package rig

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
)

const namespace = metav1.NamespaceDefault

// connect returns once the kubelet has reported ready in this boot.
func (n *Node) connect() {
	n.t.Helper()
	config := n.dialAPI()
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	var err error
	n.API, err = kubernetes.NewForConfig(config)
	require.NoError(n.t, err)
	n.Until("the API server is ready", func() bool {
		return n.API.Discovery().RESTClient().Get().AbsPath("/readyz").Do(n.t.Context()).Error() == nil
	})
	n.Until("the node is ready", func() bool {
		node := n.Object()
		return node.Status.NodeInfo.BootID == n.BootID() && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
	})
}

// APIAs returns a client with no credentials but a token.
func (n *Node) APIAs(token string) kubernetes.Interface {
	admin := n.dialAPI()
	return kubernetes.NewForConfigOrDie(&rest.Config{Host: admin.Host, Dial: admin.Dial, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
}

// Kubeconfig returns a file with which the test's own process reaches the API
// server as an administrator, through a relay on loopback.
func (n *Node) Kubeconfig() string {
	relay := httptest.NewTLSServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "https", Host: "127.0.0.1:6443"}) },
		Transport: &http.Transport{DialContext: n.Dialer(), TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	})
	n.t.Cleanup(relay.Close)
	n.Write("/rig/relay.conf", kubeconfig(relay.Listener.Addr().String(), adminToken))
	return n.disk + "/rig/relay.conf"
}

// BootID is that of the running node.
func (n *Node) BootID() string {
	if n.vm != nil {
		return strings.TrimSpace(n.vm.read("/proc/sys/kernel/random/boot_id"))
	}
	id, err := os.ReadFile(n.Path("/proc/sys/kernel/random/boot_id"))
	require.NoError(n.t, err)
	return strings.TrimSpace(string(id))
}

// Object returns the Node object, which is empty while the API server is down.
func (n *Node) Object() *corev1.Node {
	node, err := n.API.CoreV1().Nodes().Get(n.t.Context(), n.Name, metav1.GetOptions{})
	if err != nil {
		return &corev1.Node{}
	}
	return node
}

// Pods returns the objects made from one of the actors' pods.
func (n *Node) Pods(pod *corev1.Pod) []corev1.Pod {
	list, err := n.API.CoreV1().Pods(namespace).List(n.t.Context(), metav1.ListOptions{LabelSelector: "app=" + pod.Name})
	if err != nil {
		return nil
	}
	return list.Items
}

// Deploy creates pod under a controller of that kind, or bare for "Pod". A pod
// that serves gets a Service.
func (n *Node) Deploy(kind string, pod *corev1.Pod) *corev1.Pod {
	n.t.Helper()
	ctx, options := n.t.Context(), metav1.CreateOptions{}
	meta, selector := metav1.ObjectMeta{Name: pod.Name}, &metav1.LabelSelector{MatchLabels: pod.Labels}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
	var err error
	switch apps := n.API.AppsV1(); kind {
	case "Pod":
		_, err = n.API.CoreV1().Pods(namespace).Create(ctx, pod, options)
	case "Deployment":
		_, err = apps.Deployments(namespace).Create(ctx, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template}}, options)
	case "StatefulSet":
		_, err = apps.StatefulSets(namespace).Create(ctx, &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template}}, options)
	case "DaemonSet":
		_, err = apps.DaemonSets(namespace).Create(ctx, &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}, options)
	case "Job":
		_, err = n.API.BatchV1().Jobs(namespace).Create(ctx, &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Template: template}}, options)
	default:
		n.t.Fatalf("cannot deploy a %s", kind)
	}
	require.NoError(n.t, err)
	if len(pod.Spec.Containers[0].Ports) > 0 {
		service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Selector: pod.Labels, Ports: []corev1.ServicePort{{Port: actors.Port}}}}
		_, err = n.API.CoreV1().Services(namespace).Create(ctx, service, options)
		require.NoError(n.t, err)
	}
	return pod
}

// AwaitRunning returns when every container of the pods has started after since,
// and each pod is ready.
func (n *Node) AwaitRunning(since time.Time, pods ...*corev1.Pod) {
	n.t.Helper()
	for _, pod := range pods {
		n.Until(pod.Name+" runs", func() bool {
			log := n.Log(pod.Name).Since(since)
			for c := range podspec.Containers(pod) {
				if !log.Has(c.Name, actors.Start) {
					return false
				}
			}
			return slices.ContainsFunc(n.Pods(pod), func(p corev1.Pod) bool { return podspec.IsReady(&p) })
		})
	}
}

package podspec

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Injector is a webhook that adds a container to the pods that ask for it.
type Injector struct {
	Product, Container string
	// Key is the label or annotation by which a pod asks, or declines with Off.
	Key, Off string
	// Native are the annotations that make the container a native sidecar, first the one to suggest.
	Native []string
	// nativeByDefault means that the product's current releases make it one, unless such an annotation says otherwise.
	nativeByDefault bool
	// InitOnly is the annotation that makes it a plain init container.
	InitOnly string
	// Quit is the annotation that lets the application end it.
	Quit string
	// SelfEnding says that the product ends it when a Job is done.
	SelfEnding bool
	// sleep is the annotation that gives it a preStop hook of that many seconds.
	sleep string
}

const (
	istioInject   = "sidecar.istio.io/inject"
	kumaInject    = "kuma.io/sidecar-injection"
	appMeshInject = "appmesh.k8s.aws/sidecarInjectorWebhook"
)

var injectors = []Injector{
	{Product: "Istio", Container: "istio-proxy", Key: istioInject, Off: "false", Native: []string{"sidecar.istio.io/nativeSidecar"}, nativeByDefault: true},
	{
		Product: "Linkerd", Container: "linkerd-proxy", Key: "linkerd.io/inject", Off: "disabled", nativeByDefault: true,
		Native: []string{"config.beta.linkerd.io/proxy-enable-native-sidecar", "config.alpha.linkerd.io/proxy-enable-native-sidecar", "config.linkerd.io/proxy-enable-native-sidecar"},
		sleep:  "config.alpha.linkerd.io/proxy-wait-before-exit-seconds",
	},
	{Product: "Kuma", Container: "kuma-sidecar", Key: kumaInject, Off: "disabled", SelfEnding: true},
	{Product: "Consul", Container: "consul-dataplane", Key: "consul.hashicorp.com/connect-inject", Off: "false"},
	{Product: "App Mesh", Container: "envoy", Key: appMeshInject, Off: "disabled"},
	{Product: "Dapr", Container: "daprd", Key: "dapr.io/enabled", Off: "false", Native: []string{"dapr.io/enable-native-sidecar"}},
	{
		Product: "Vault", Container: "vault-agent", Key: "vault.hashicorp.com/agent-inject", Off: "false",
		InitOnly: "vault.hashicorp.com/agent-pre-populate-only", Quit: "vault.hashicorp.com/agent-enable-quit",
	},
}

// Injection is what an injector has added to a pod, or may add.
type Injection struct {
	*Injector
	// Spec is the container as the pod has it or, if it is Pending, as far as annotations tell.
	Spec    *corev1.Container
	Pending bool
	// Asked is false if the pod does not say, so that it is up to the cluster.
	Asked bool
}

// Injections returns what each injector makes of pod, unless pod rules it out.
func Injections(pod *corev1.Pod) (found []Injection) {
	for i := range injectors {
		in := &injectors[i]
		label, annotation := pod.Labels[in.Key], pod.Annotations[in.Key]
		if in.Key == istioInject && label != "" { // Istio's label overrides its annotation
			annotation = ""
		}
		declined := (label != "" && !isOn(label)) || (annotation != "" && !isOn(annotation)) || IsOn(pod, in.InitOnly)
		asked := label != "" || annotation != ""
		switch spec := Container(pod, in.Container); {
		case declined:
		case spec != nil:
			found = append(found, Injection{in, spec, false, asked})
		case pod.UID == "" && (asked || len(pod.Annotations) > 0) && (!pod.Spec.HostNetwork || in.Key != istioInject):
			found = append(found, Injection{in, in.expected(pod), true, asked})
		}
	}
	return found
}

func (in *Injector) expected(pod *corev1.Pod) *corev1.Container {
	c := &corev1.Container{Name: in.Container}
	if slices.ContainsFunc(in.Native, func(key string) bool { return IsOn(pod, key) }) {
		c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}
	if sleep := pod.Annotations[in.sleep]; sleep != "" {
		c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sleep", sleep}}}}
	}
	return c
}

// MayBeNative reports whether the container is a native sidecar, or is likely to be injected as one.
func (in Injection) MayBeNative(pod *corev1.Pod) bool {
	declared := slices.ContainsFunc(in.Native, func(key string) bool { return pod.Annotations[key] != "" })
	return in.Spec.RestartPolicy != nil || (in.Pending && in.nativeByDefault && !declared)
}

// InjectedSidecars names the containers that webhooks will add to pod, and that its spec does not show.
func InjectedSidecars(pod *corev1.Pod) (names []string) {
	for _, in := range Injections(pod) {
		if in.Pending && in.Asked {
			names = append(names, in.Container)
		}
	}
	return names
}

// IsOn reports whether an injector takes one of pod's annotations for a yes.
func IsOn(pod *corev1.Pod, annotation string) bool { return isOn(pod.Annotations[annotation]) }

func isOn(value string) bool {
	return slices.Contains([]string{"true", "y", "yes", "on", "1", "enabled", "ingress"}, strings.ToLower(value))
}

// InheritInjection annotates pod with what its namespace tells the injectors.
func InheritInjection(pod *corev1.Pod, namespace metav1.ObjectMeta) {
	inherit := func(key, value string) {
		if value != "" && pod.Labels[key] == "" && pod.Annotations[key] == "" {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
		}
	}
	for key, value := range namespace.Annotations {
		if strings.Contains(key, "linkerd.io/") {
			inherit(key, value)
		}
	}
	inherit(kumaInject, namespace.Labels[kumaInject])
	inherit(appMeshInject, namespace.Labels[appMeshInject])
	switch istio := namespace.Labels["istio-injection"]; {
	case istio == "disabled": // which no pod can override
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, istioInject, "false")
	case cmp.Or(istio, namespace.Labels["istio.io/rev"]) != "":
		inherit(istioInject, "true")
	}
}

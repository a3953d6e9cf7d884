package manifest

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/yamldoc"
)

// Related holds the objects that bear on how pods stop, besides Services.
type Related struct {
	Budgets []Budget
	// Routes are the ways from an Ingress to a Service.
	Routes         []Route
	BackendConfigs []BackendConfig
	Monitors       []Monitor

	namespaces  []metav1.ObjectMeta
	autoscalers []autoscaler
}

// Budget is a PodDisruptionBudget.
type Budget struct {
	metav1.ObjectMeta
	Spec policyv1.PodDisruptionBudgetSpec
	// File and Line are where its limit is written.
	File string
	Line int
}

// BackendConfig is GKE's, which has a load balancer drain a withdrawn pod.
type BackendConfig struct {
	metav1.ObjectMeta
	Draining time.Duration
}

// Monitor is a ServiceMonitor, by which Prometheus scrapes the named ports of the Services that it selects.
type Monitor struct {
	Namespace string
	Selector  labels.Selector
	Ports     []string
}

// Route says that an Ingress sends requests to a Service of its namespace.
type Route struct {
	Ingress metav1.ObjectMeta
	Service string
}

// autoscaler may scale a workload up to most replicas.
type autoscaler struct {
	workload string
	most     int
}

// related reads v if it is one of the kinds of [Related], and reports whether it is.
func (s *Set) related(v *yamldoc.Value, kind string) bool {
	spec := v.Get("spec")
	switch kind {
	case "PodDisruptionBudget":
		budget, _, err := yamldoc.Decode[policyv1.PodDisruptionBudgetSpec](spec)
		if err != nil {
			s.Warnings = append(s.Warnings, fmt.Errorf("%w; skipped this PodDisruptionBudget", err))
			break
		}
		if v.Get("apiVersion").String() == "policy/v1beta1" && budget.Selector.Size() == 0 {
			break // an empty selector matches every pod only since policy/v1
		}
		limit := cmp.Or(spec.Get("maxUnavailable"), spec.Get("minAvailable"), v)
		s.Budgets = append(s.Budgets, Budget{metaOf(v), budget, limit.File, limit.Line})
	case "BackendConfig":
		seconds := count(spec.Get("connectionDraining", "drainingTimeoutSec"), 0)
		s.BackendConfigs = append(s.BackendConfigs, BackendConfig{nameOf(v), podspec.Seconds(int64(seconds))})
	case "ServiceMonitor":
		s.monitor(v)
	case "Ingress":
		s.routes(v)
	case "Namespace":
		s.namespaces = append(s.namespaces, metaOf(v))
	case "HorizontalPodAutoscaler", "ScaledObject":
		target := spec.Get("scaleTargetRef")
		s.autoscalers = append(s.autoscalers, autoscaler{
			workload: fmt.Sprintf("%s %s/%s", cmp.Or(target.Get("kind").String(), "Deployment"), nameOf(v).Namespace, target.Get("name")),
			most:     count(cmp.Or(spec.Get("maxReplicas"), spec.Get("maxReplicaCount")), kedaMaxReplicas),
		})
	default:
		return false
	}
	return true
}

// kedaMaxReplicas is the default of a ScaledObject's maxReplicaCount.
const kedaMaxReplicas = 100

func (s *Set) monitor(v *yamldoc.Value) {
	written, _, _ := yamldoc.Decode[*metav1.LabelSelector](v.Get("spec", "selector")) // one that does not decode selects nothing
	if selector, err := metav1.LabelSelectorAsSelector(written); err == nil {
		m := Monitor{Namespace: nameOf(v).Namespace, Selector: selector}
		for _, endpoint := range v.Get("spec", "endpoints").Each() {
			m.Ports = append(m.Ports, endpoint.Get("port").String())
		}
		s.Monitors = append(s.Monitors, m)
	}
}

func (s *Set) routes(ingress *yamldoc.Value) {
	spec, _, _ := yamldoc.Decode[networkingv1.IngressSpec](ingress.Get("spec")) // one that does not decode routes nothing
	meta := metaOf(ingress)
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			s.Routes = append(s.Routes, Route{meta, backend.Service.Name})
		}
	}
	add(spec.DefaultBackend)
	for _, rule := range spec.Rules {
		for _, path := range cmp.Or(rule.HTTP, &networkingv1.HTTPIngressRuleValue{}).Paths {
			add(&path.Backend)
		}
	}
}

// metaOf returns an object's name with its labels and annotations.
func metaOf(object *yamldoc.Value) metav1.ObjectMeta {
	meta := nameOf(object)
	for _, label := range object.Get("metadata", "labels").Each() {
		metav1.SetMetaDataLabel(&meta, label.Key, label.String())
	}
	for _, annotation := range object.Get("metadata", "annotations").Each() {
		metav1.SetMetaDataAnnotation(&meta, annotation.Key, annotation.String())
	}
	return meta
}

func count(v *yamldoc.Value, otherwise int) int {
	if n, err := strconv.Atoi(v.String()); err == nil {
		return n
	}
	return otherwise
}

func (r *Related) add(other Related) {
	r.Budgets, r.Routes = append(r.Budgets, other.Budgets...), append(r.Routes, other.Routes...)
	r.BackendConfigs, r.Monitors = append(r.BackendConfigs, other.BackendConfigs...), append(r.Monitors, other.Monitors...)
	r.namespaces, r.autoscalers = append(r.namespaces, other.namespaces...), append(r.autoscalers, other.autoscalers...)
}

// resolveRelated gives each pod what its namespace and its autoscaler say of it.
func (s *Set) resolveRelated() {
	namespaces, most := map[string]metav1.ObjectMeta{}, map[string]int{}
	for _, namespace := range s.namespaces {
		namespaces[namespace.Name] = namespace
	}
	for _, a := range s.autoscalers {
		most[a.workload] = max(most[a.workload], a.most)
	}
	for i, p := range s.Pods {
		podspec.InheritInjection(p.Pod, namespaces[p.Namespace])
		s.Pods[i].Replicas = max(p.Replicas, most[p.workload])
	}
}

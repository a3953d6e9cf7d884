package manifest

import (
	"strings"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/yamldoc"
)

const (
	fromChart    = "Plan its chart with --chart and --values, or its pods in the cluster."
	fromSource   = "Plan its source with -f, -k or --chart, or its pods in the cluster."
	fromOperator = "An operator makes its pods, so plan them in the cluster."
)

// podMakers has the custom kinds from which a controller makes pods, by group and
// kind, each with the way to plan those.
var podMakers = map[string]string{
	"helm.toolkit.fluxcd.io/HelmRelease":         fromChart,
	"helm.fluxcd.io/HelmRelease":                 fromChart,
	"helm.cattle.io/HelmChart":                   fromChart,
	"kustomize.toolkit.fluxcd.io/Kustomization":  fromSource,
	"argoproj.io/Application":                    fromSource,
	"argoproj.io/ApplicationSet":                 fromSource,
	"monitoring.coreos.com/Prometheus":           fromOperator,
	"monitoring.coreos.com/Alertmanager":         fromOperator,
	"monitoring.coreos.com/ThanosRuler":          fromOperator,
	"postgresql.cnpg.io/Cluster":                 fromOperator,
	"acid.zalan.do/postgresql":                   fromOperator,
	"kafka.strimzi.io/Kafka":                     fromOperator,
	"elasticsearch.k8s.elastic.co/Elasticsearch": fromOperator,
	"rabbitmq.com/RabbitmqCluster":               fromOperator,
	"ceph.rook.io/CephCluster":                   fromOperator,
}

func (s *Set) notePodMaker(object *yamldoc.Value, kind string) {
	group, _, _ := strings.Cut(object.Get("apiVersion").String(), "/")
	if remedy, ok := podMakers[group+"/"+kind]; ok {
		meta := nameOf(object)
		s.Input.Unseen = append(s.Input.Unseen, api.Unseen{Kind: kind, Name: meta.Namespace + "/" + meta.Name, File: object.File, Line: object.Line, Remedy: remedy})
	}
}

func (s *Set) noteInjectedSidecars() {
	for _, p := range s.Pods {
		for _, name := range podspec.InjectedSidecars(p.Pod) {
			s.Input.Unseen = append(s.Input.Unseen, api.Unseen{
				Kind: "injected sidecar", Name: name + " in " + podspec.Key(p.Pod), File: p.File, Line: p.Line,
				Remedy: "A webhook adds it to the pod, so plan the pod in the cluster.",
			})
		}
	}
}

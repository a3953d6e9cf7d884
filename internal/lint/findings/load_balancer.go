package findings

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/podspec"
)

const (
	albPrefix   = "alb.ingress.kubernetes.io/"
	nlbPrefix   = "service.beta.kubernetes.io/aws-load-balancer-"
	appGwPrefix = "appgw.ingress.kubernetes.io/"
)

// drainingBalancers send to pods and not to nodes, and keep their connections to a withdrawn
// pod for up to a time that an annotation of the Service or of its Ingress sets.
var drainingBalancers = []struct {
	// The balancer is in use if the annotation when has the value is.
	when, is string
	// seconds is the annotation with the time, which stands alone or among a target group's attributes.
	seconds string
}{
	{albPrefix + "target-type", "ip", albPrefix + "target-group-attributes"},
	{nlbPrefix + "nlb-target-type", "ip", nlbPrefix + "target-group-attributes"},
	{nlbPrefix + "type", "nlb-ip", nlbPrefix + "target-group-attributes"},
	{appGwPrefix + "connection-draining", "true", appGwPrefix + "connection-draining-timeout"},
}

var drainSeconds = regexp.MustCompile(`(?:^|deregistration_delay\.timeout_seconds\s*=\s*)(\d+)\b`)

type objectName struct{ namespace, name string }

// balancers knows how long load balancers go on using the withdrawn pods of each Service.
type balancers map[*corev1.Service]time.Duration

func balancersOf(set *manifest.Set) balancers {
	ingresses, backends, found := map[objectName][]map[string]string{}, map[objectName]time.Duration{}, balancers{}
	for _, route := range set.Routes {
		service := objectName{route.Ingress.Namespace, route.Service}
		ingresses[service] = append(ingresses[service], route.Ingress.Annotations)
	}
	for _, config := range set.BackendConfigs {
		backends[objectName{config.Namespace, config.Name}] = config.Draining
	}
	for i := range set.Services {
		service := &set.Services[i]
		longest := max(annotatedDrain(service.Annotations, nil), gkeDrain(service, backends))
		for _, ingress := range ingresses[objectName{service.Namespace, service.Name}] {
			longest = max(longest, annotatedDrain(service.Annotations, ingress))
		}
		if longest > 0 {
			found[service] = longest
		}
	}
	return found
}

// annotatedDrain lets a Service's annotation override its Ingress's.
func annotatedDrain(service, ingress map[string]string) (longest time.Duration) {
	for _, b := range drainingBalancers {
		if cmp.Or(service[b.when], ingress[b.when]) != b.is {
			continue
		}
		if match := drainSeconds.FindStringSubmatch(cmp.Or(service[b.seconds], ingress[b.seconds])); match != nil {
			d, _ := podspec.ParseDuration(match[1], time.Second)
			longest = max(longest, d)
		}
	}
	return longest
}

var negForIngress = regexp.MustCompile(`"ingress"\s*:\s*true`)

// gkeDrain follows a Service with network endpoint groups to the BackendConfigs that it names,
// in JSON. GKE gives those groups to a ClusterIP Service that says nothing.
func gkeDrain(service *corev1.Service, backends map[objectName]time.Duration) (longest time.Duration) {
	neg, byDefault := service.Annotations["cloud.google.com/neg"], cmp.Or(service.Spec.Type, corev1.ServiceTypeClusterIP) == corev1.ServiceTypeClusterIP
	if !negForIngress.MatchString(neg) && (neg != "" || !byDefault) {
		return 0
	}
	for name := range strings.SplitSeq(cmp.Or(service.Annotations["cloud.google.com/backend-config"], service.Annotations["beta.cloud.google.com/backend-config"]), `"`) {
		longest = max(longest, backends[objectName{service.Namespace, name}])
	}
	return longest
}

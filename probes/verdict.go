package probes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// obstacle says why ip is not serving, or is empty. It looks at every
// container, so that each one's probes get started.
func (t *Table) obstacle(pod Pod, ip string) string {
	if pod.Guessed {
		return "the pod's spec is not known"
	}
	var reason string
	for _, c := range serving(pod.Spec) {
		if err := t.readiness(pod, c, ip); err != nil {
			reason = cmp.Or(reason, fmt.Sprintf("container %s: %v", c.Name, err))
		}
	}
	for _, gate := range pod.Spec.Spec.ReadinessGates {
		if !slices.ContainsFunc(pod.Spec.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		}) {
			reason = cmp.Or(reason, fmt.Sprintf("readiness gate %s is not true", gate.ConditionType))
		}
	}
	return reason
}

func (t *Table) readiness(pod Pod, c *corev1.Container, ip string) error {
	instance, running := pod.Running[c.Name]
	if !running {
		return errors.New("not running")
	}
	kubelet := kubeletStatus(pod.Spec, instance.ID)
	check := func(p *corev1.Probe, startup, kubeletSays bool) error {
		key := workerKey{instance.ID, ip, startup}
		if p == nil {
			return nil
		}
		namesHost := (p.HTTPGet != nil && p.HTTPGet.Host != "") || (p.TCPSocket != nil && p.TCPSocket.Host != "")
		switch borrowed := (p.Exec != nil && t.execer == nil) || (namesHost && pod.OffNode); {
		case startup && kubeletSays && (ip == pod.IPs[0] || p.Exec != nil):
			return nil // it need not pass any more once it has
		case borrowed && kubeletSays:
			return nil
		case borrowed:
			return errors.New("the kubelet reports no success")
		case p.Exec != nil:
			key.ip = "" // one run serves every address
		}
		return t.result(string(pod.Spec.UID), key, Target{c, instance.ID, ip, t.execer}, p, instance.StartedAt)
	}
	if err := check(c.StartupProbe, true, kubelet.Started != nil && *kubelet.Started); err != nil {
		return fmt.Errorf("startup probe: %w", err)
	}
	if err := check(c.ReadinessProbe, false, kubelet.Ready); err != nil {
		return fmt.Errorf("readiness probe: %w", err)
	}
	return nil
}

// kubeletStatus goes by ID, since a result for an earlier run says nothing of this one.
func kubeletStatus(pod *corev1.Pod, id string) corev1.ContainerStatus {
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if strings.HasSuffix(s.ContainerID, "://"+id) {
			return s
		}
	}
	return corev1.ContainerStatus{}
}

// serving returns the containers that a pod's readiness depends on.
func serving(pod *corev1.Pod) []*corev1.Container {
	var containers []*corev1.Container
	for i := range pod.Spec.Containers {
		containers = append(containers, &pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			containers = append(containers, c)
		}
	}
	return containers
}

func ports(pod *corev1.Pod) []Port {
	list := []Port{}
	for _, c := range serving(pod) {
		for _, p := range c.Ports {
			list = append(list, Port{p.Name, p.ContainerPort})
		}
	}
	return list
}

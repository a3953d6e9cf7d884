package shutdown

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// neighbours is the rest of a world's cluster. The world's lock guards it. A pod that
// declares a port is the only one of a Service of its name, and "db" pods share a budget.
type neighbours struct {
	others kube.OtherNodes
	noRole bool
	// startup is how long a replacement takes to turn ready, and waitingReason what keeps it from that.
	startup       time.Duration
	waitingReason string
	// The budget refuses until then. If strict, it does so with all its pods healthy.
	refusesUntil   time.Time
	strict         bool
	desiredHealthy int32
	oneCopy        string
	backoffLimit   *int32
	ownerGone      bool
	excludedAt     time.Time
	// controller takes requests for a surge up.
	controller bool
	services   []corev1.Service
	// replacedAt has, by pod, when its owner began to replace it.
	replacedAt map[string]time.Time
	withdrawn  map[string]bool
}

func newNeighbours() neighbours {
	return neighbours{others: kube.OtherNodes{StayUp: true, TakePods: true}, startup: 4900 * time.Millisecond, replacedAt: map[string]time.Time{}, withdrawn: map[string]bool{}}
}

// read is ask for a call that changes nothing, and is not noted.
func read[T any](ctx context.Context, l *life, answer func() T) (result T, err error) {
	if err = l.ask(ctx, "", func() { result = answer() }); err == nil && l.noRole {
		return *new(T), fmt.Errorf("it takes %w", kube.ErrNoRole)
	}
	return result, err
}

func (l *life) OtherNodes(ctx context.Context) (kube.OtherNodes, error) {
	return read(ctx, l, func() kube.OtherNodes { return l.others })
}

func (l *life) Services(ctx context.Context, _ string) (services []corev1.Service, err error) {
	err = l.ask(ctx, "", func() { services = l.services }) // a kubelet may list them
	return services, err
}

func (l *life) WhyOneCopy(ctx context.Context, _ *corev1.Pod) (string, error) {
	return read(ctx, l, func() string { return l.oneCopy })
}

func (l *life) EndpointSlices(ctx context.Context, _ string) ([]discoveryv1.EndpointSlice, error) {
	return read(ctx, l, func() (list []discoveryv1.EndpointSlice) {
		for _, pod := range l.pods {
			if at, replaced := l.replacedAt[pod.Name]; len(pod.Spec.Containers[0].Ports) > 0 {
				list = append(list, discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Endpoints: []discoveryv1.Endpoint{
					{NodeName: new("here"), TargetRef: &corev1.ObjectReference{UID: pod.UID}, Conditions: discoveryv1.EndpointConditions{
						Serving: new(!l.withdrawn[pod.Name]), Terminating: new(pod.DeletionTimestamp != nil),
					}},
					{NodeName: new("there"), Conditions: discoveryv1.EndpointConditions{Serving: new(replaced && l.waitingReason == "" && time.Since(at) >= l.startup)}},
				}})
			}
		}
		return list
	})
}

func (l *life) Budgets(ctx context.Context, _ string) ([]policyv1.PodDisruptionBudget, error) {
	return read(ctx, l, func() (list []policyv1.PodDisruptionBudget) {
		for _, name := range []string{"db", "db2"} {
			list = append(list, policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
				Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"budget": name}}},
				Status:     policyv1.PodDisruptionBudgetStatus{ExpectedPods: 3, DesiredHealthy: l.desiredHealthy, CurrentHealthy: map[bool]int32{false: 2, true: 3}[l.strict]},
			})
		}
		return list
	})
}

func (l *life) Siblings(ctx context.Context, _ *corev1.Pod) ([]corev1.Pod, error) {
	return read(ctx, l, func() []corev1.Pod {
		sibling := func(name string, age time.Duration, reason string) corev1.Pod {
			status := corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}
			return corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(time.Now().Add(-age))},
				Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{status}},
			}
		}
		if l.ownerGone {
			return nil
		}
		list := []corev1.Pod{sibling("old", time.Hour, "CrashLoopBackOff")} // which says nothing about a replacement
		if len(l.replacedAt) > 0 && (l.waitingReason != "" || time.Since(l.t0) > 3*time.Second) {
			list = append(list, sibling("new", 0, l.waitingReason))
		}
		return list
	})
}

func (l *life) Pod(ctx context.Context, _, name string) (pod *corev1.Pod, err error) {
	err = l.ask(ctx, "", func() { l.change(name, func(p *corev1.Pod) { pod = p }) })
	return pod, err
}

// replace needs the lock held, as does terminate.
func (w *world) replace(name string) {
	if _, replaced := w.replacedAt[name]; !replaced {
		w.replacedAt[name] = time.Now()
	}
}

func (w *world) terminate(name string, grace time.Duration) {
	w.change(name, func(pod *corev1.Pod) {
		if pod.DeletionTimestamp == nil {
			pod.DeletionTimestamp, pod.Generation, pod.Status.ObservedGeneration = new(metav1.NewTime(time.Now().Add(grace))), 2, 1
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue})
		}
		if podspec.Owner(pod) == "ReplicaSet" {
			w.replace(name)
		}
	})
}

func (l *life) EvictWithGrace(ctx context.Context, pod kube.Ref, grace time.Duration, dryRun bool) error {
	var refused bool
	l.do(func() {
		l.change(pod.Name, func(p *corev1.Pod) {
			refused = p.Labels["budget"] == "db" && p.DeletionTimestamp == nil && time.Now().Before(l.refusesUntil)
		})
	})
	switch {
	case refused:
		return cmp.Or(l.ask(ctx, ""), kube.ErrNotNow)
	case dryRun:
		return l.ask(ctx, "may-evict "+pod.Name)
	default:
		return l.ask(ctx, "evict "+pod.Name, func() { l.terminate(pod.Name, grace) })
	}
}

func (l *life) DeleteWithGrace(ctx context.Context, pod kube.Ref, grace time.Duration) error {
	return l.ask(ctx, "terminate "+pod.Name, func() { l.terminate(pod.Name, grace) })
}

func (l *life) SetCondition(ctx context.Context, pod kube.Ref, c kube.Condition) error {
	return l.ask(ctx, fmt.Sprintf("set %s %s=%t", pod.Name, path.Base(string(c.Type)), c.Holds), func() {
		if c.Reason == podspec.SurgeForReboot {
			l.change(pod.Name, func(p *corev1.Pod) {
				p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: c.Type, Status: corev1.ConditionTrue})
			})
		}
		if c.Type == podspec.SurgeRequested && c.Holds && l.controller {
			l.change(pod.Name, func(p *corev1.Pod) { p.Annotations[api.SurgedAnnotation], p.OwnerReferences = "{}", nil })
			l.replace(pod.Name)
		}
	})
}

func (l *life) ClearAddresses(ctx context.Context, pod kube.Ref) error {
	return l.ask(ctx, "no-address "+pod.Name)
}

func (l *life) MarkStopped(ctx context.Context, pod kube.Ref, _ *corev1.Pod) error {
	return l.ask(ctx, "", func() { l.shownStopped = append(l.shownStopped, pod.Name) })
}

func (l *life) ServedElsewhere(ctx context.Context, _, service string) (served bool, err error) {
	err = l.ask(ctx, "", func() {
		at, replaced := l.replacedAt[service]
		served = replaced && time.Since(at) >= l.startup
	})
	return served, err
}

func (l *life) Job(ctx context.Context, _, _ string) (*batchv1.Job, error) {
	return read(ctx, l, func() *batchv1.Job { return &batchv1.Job{Spec: batchv1.JobSpec{BackoffLimit: l.backoffLimit}} })
}

package shutdown

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
)

func TestAFailingEvictionIsNoConsent(t *testing.T) {
	for name, failure := range map[string]error{
		"a webhook fails": apierrors.NewInternalError(errors.New("failed calling webhook")),
		"it hangs":        errors.Join(kube.ErrUnreachable, kube.ErrSlow),
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, w *world) {
				w.run(budgeted("db", plain("ReplicaSet", "db", "1s")))
				w.fault("evict", failure)
				doc := w.shutDown(budget)
				assert.Contains(t, w.story("db"), "app signal 1m16s")
				assert.Contains(t, detail(doc, "db", api.Evict), "disruption budget default/db")
				assert.Equal(t, []api.HarmID{api.HarmBudget}, doc.KindsOfHarm())
			})
		})
	}
}

func TestHarmIsReported(t *testing.T) {
	never := func(pod *corev1.Pod) *corev1.Pod { pod.Spec.RestartPolicy = corev1.RestartPolicyNever; return pod }
	for name, tt := range map[string]struct {
		pod     *corev1.Pod
		prepare func(*world)
		want    []string
	}{
		"replaced in time":                   {web(), func(*world) {}, nil},
		"the last pod":                       {web(), func(w *world) { w.decision.OneCopy = "it is Recreate" }, []string{"service-outage Service default/web"}},
		"the last pod, without a controller": {web(), func(w *world) { w.missing = true }, []string{"service-outage Service default/web"}},
		"no API server":                      {budgeted("", web()), func(w *world) { w.apiSays = func() error { return kube.ErrUnreachable } }, []string{"service-outage Pod default/web"}},
		"the API server is back after the survey": {budgeted("", web()), func(w *world) {
			w.apiTakes = 100 * time.Millisecond
			w.apiSays = func() error { return map[bool]error{true: kube.ErrUnreachable}[!w.fenced] }
		}, []string{"service-outage Service default/web"}},
		"a refusal": {
			budgeted("db", plain("StatefulSet", "db", "1s")), func(w *world) { w.refusesUntil = w.t0.Add(time.Hour) },
			[]string{"disruption-budget-broken PodDisruptionBudget default/db"},
		},
		"another node passed the same dry run": {
			with(claim("local"), budgeted("db", plain("StatefulSet", "db", "1s"))), func(w *world) { w.brittle = true },
			[]string{"disruption-budget-broken PodDisruptionBudget default/db"},
		},
		"a workflow's step":     {never(plain("Workflow", "step", "1s")), func(*world) {}, []string{"pod-lost Pod default/step"}},
		"a Job that retries":    {never(plain("Job", "job", "1s")), func(*world) {}, nil},
		"a Job that does not":   {never(plain("Job", "job", "1s")), func(w *world) { w.decision.Fate = api.Lost }, []string{"pod-lost Pod default/job"}},
		"a container is killed": {plain("DaemonSet", "deaf", "never"), func(*world) {}, []string{"killed Container default/deaf/app"}},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, w *world) {
				tt.prepare(w)
				w.run(tt.pod)
				var harm []string
				for _, h := range w.shutDown(budget).Shutdown.Harm {
					harm = append(harm, string(h.ID)+" "+h.Subject)
				}
				assert.Equal(t, tt.want, harm)
			})
		})
	}
}

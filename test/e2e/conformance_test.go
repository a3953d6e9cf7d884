//go:build e2e && conformance

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

var (
	conformancePods = flag.Int("pods", 208, "how many random pods the kubelet judges")
	conformanceSeed = flag.Uint64("seed", 1, "what they are generated from")
	recordIn        = flag.String("record", "", "a folder in which to keep what the containers logged")
)

const (
	// At this pace, two cores stop a batch without the pods' slowing each other down.
	batchSize = 32
	stagger   = time.Second
)

// TestConformance deletes the version cases and random pods under the kubelet, and
// compares "winddown plan" with what their containers logged.
func TestConformance(t *testing.T) {
	n := start(t, rig.Options{Config: "mode: observe"})
	release := n.kubeletRelease()
	if wanted := os.Getenv("KUBELET_VERSION"); wanted != "" {
		require.Equal(t, wanted, release, "the node runs another kubelet")
	}
	kubelet, err := plan.ParseKubeletVersion(release)
	require.NoError(t, err)
	specimens, random := versionCases(), rand.New(rand.NewPCG(*conformanceSeed, 0))
	for i := range *conformancePods {
		specimens = append(specimens, generate(random, fmt.Sprint("p", i), kubelet))
	}

	agreed, traits := 0, map[string]int{}
	var offsets []time.Duration
	var recordings []actors.Recording
	for batch := range slices.Chunk(specimens, batchSize) {
		for _, step := range []func(*specimen){n.create, n.addEphemeral, n.predict, n.stop, n.awaitEnd} {
			for _, s := range batch {
				step(s)
			}
		}
		for _, s := range batch {
			if t.Run(s.pod.Name, func(t *testing.T) {
				log := n.Log(s.pod.Name).Since(s.t0)
				t0 := s.origin(t, log)
				recordings = append(recordings, actors.Record(s.input, s.args, log, t0))
				offsets = append(offsets, s.compare(t, log, t0)...)
			}) {
				agreed++
			}
			for trait := range s.traits {
				traits[trait]++
			}
		}
	}
	if *recordIn != "" { // also of a run that failed, to mend the model by
		actors.WriteRecordings(t, filepath.Join(*recordIn, release+".jsonl"), recordings)
	}
	t.Logf("%d of %d pods stopped as planned under kubelet %s", agreed, len(specimens), release)
	require.NotEmpty(t, offsets)
	slices.Sort(offsets)
	t.Logf("%d moments were off by a median of %s, and by at most %s", len(offsets), offsets[len(offsets)/2].Round(time.Millisecond), offsets[len(offsets)-1].Round(time.Millisecond))
	for _, trait := range slices.Sorted(maps.Keys(traits)) {
		t.Logf("%d pods had %s", traits[trait], trait)
	}
}

// kubeletRelease leaves out the "v", and whatever the packager has appended.
func (n node) kubeletRelease() string {
	return regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(n.Object().Status.NodeInfo.KubeletVersion)
}

func (n node) create(s *specimen) {
	if !s.traits[job] && !s.traits[finishes] {
		n.Deploy("Pod", s.pod)
		return
	}
	_, err := n.API.BatchV1().Jobs("default").Create(n.t.Context(), &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: s.pod.Name},
		Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: s.pod.Labels, Annotations: s.pod.Annotations}, Spec: s.pod.Spec,
		}},
	}, metav1.CreateOptions{})
	require.NoError(n.t, err)
}

// awaitStarted returns the pod once both its status and its log have that many containers running.
func (n node) awaitStarted(s *specimen, count int) (live corev1.Pod) {
	n.Until(s.pod.Name+" has started", func() bool {
		running := 0
		for _, live = range n.Pods(s.pod) {
			for _, c := range slices.Concat(live.Status.InitContainerStatuses, live.Status.ContainerStatuses, live.Status.EphemeralContainerStatuses) {
				running += map[bool]int{true: 1}[c.State.Running != nil]
			}
		}
		return running == count && len(n.Log(s.pod.Name).Only(actors.Start)) == count
	})
	return live
}

func (n node) addEphemeral(s *specimen) {
	if s.ephemeral == nil {
		return
	}
	live := n.awaitStarted(s, s.running-1)
	live.ResourceVersion, live.Spec.EphemeralContainers = "", []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon(*s.ephemeral)}}
	_, err := n.API.CoreV1().Pods("default").UpdateEphemeralContainers(n.t.Context(), live.Name, &live, metav1.UpdateOptions{})
	require.NoError(n.t, err)
}

// predict gives plan the pod as the API server has it. A Job that is to finish is
// planned as it will be then.
func (n node) predict(s *specimen) {
	s.live = n.awaitStarted(s, s.running)
	input := s.live.DeepCopy()
	input.TypeMeta = s.pod.TypeMeta
	if s.traits[finishes] {
		input.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	}
	n.Write("/pod.json", encode(n.t, input))
	s.input, s.args = input, []string{"--kubelet-version=" + n.kubeletRelease()}
	if s.grace != nil {
		s.args = append(s.args, fmt.Sprint("--grace-period=", *s.grace))
	}
	command := append([]string{"winddown", "plan", "-f", "/pod.json", "-o", "json", "--fail-on=never"}, s.args...)
	s.plan = decode[api.Document](n.t, n.Run(command...)).Pods[0]
}

func (n node) stop(s *specimen) {
	time.Sleep(stagger)
	s.t0 = time.Now()
	if s.traits[finishes] {
		n.Run("ctr", "-n", "k8s.io", "tasks", "kill", strings.TrimPrefix(s.live.Status.ContainerStatuses[0].ContainerID, "containerd://"))
		return
	}
	require.NoError(n.t, n.API.CoreV1().Pods("default").Delete(n.t.Context(), s.live.Name, metav1.DeleteOptions{GracePeriodSeconds: s.grace}))
}

func (n node) awaitEnd(s *specimen) {
	n.Until(s.pod.Name+" has ended", func() bool {
		log := n.Log(s.pod.Name)
		return len(log.Only(actors.Term)) == s.running && time.Since(log[len(log)-1].At) > time.Second
	})
}

// origin is when the plan's time begins. The kubelet takes up to a second to notice
// that a Job has finished, so that plan is pinned to its first signal.
func (s *specimen) origin(t *testing.T, log actors.Log) time.Time {
	if !s.traits[finishes] {
		return s.t0
	}
	first := slices.MinFunc(s.plan.Containers, func(a, b api.Container) int { return int((*a.SignalAt - *b.SignalAt) * 1000) })
	return log.At(t, first.Name, actors.Term).Add(-first.SignalAt.Duration())
}

// compare returns how far each moment was off.
func (s *specimen) compare(t *testing.T, log actors.Log, t0 time.Time) (offsets []time.Duration) {
	ends := map[string]time.Time{}
	check := func(container, what string, planned api.Seconds) time.Time {
		at := log.At(t, container, what)
		offset := at.Sub(t0.Add(planned.Duration()))
		assert.LessOrEqual(t, offset.Abs(), actors.Tolerance, "%s: %s was planned for %s, and came at %s", container, what, planned, at.Sub(t0))
		offsets = append(offsets, offset.Abs())
		return at
	}
	require.Len(t, s.plan.Containers, s.running-map[bool]int{true: 1}[s.traits[finishes]])
	for _, c := range s.plan.Containers {
		check(c.Name, actors.Term, *c.SignalAt)
		ends[c.Name] = check(c.Name, map[bool]string{false: actors.Exit, true: actors.Last}[c.Killed], *c.EndAt)
		if assert.Equal(t, s.logsHook[c.Name] && c.PreStop != nil, log.Has(c.Name, actors.Hook), "the hook of %s", c.Name) && log.Has(c.Name, actors.Hook) {
			check(c.Name, actors.Hook, c.PreStop.Start)
		}
	}
	for _, c := range s.plan.Containers {
		for _, other := range s.plan.Containers {
			// A wait that ends just before the grace period does may run out instead.
			inTime := c.SignalAt.Duration()+actors.Tolerance < time.Duration(s.plan.GracePeriodSeconds)*time.Second
			if slices.Contains(c.WaitsFor, other.Name) && *other.EndAt <= *c.SignalAt && inTime {
				assert.True(t, ends[other.Name].Before(log.At(t, c.Name, actors.Term)), "%s did not wait for %s", c.Name, other.Name)
			}
		}
	}
	if t.Failed() {
		t.Log(encode(t, s.pod), s.traits, log)
	}
	return offsets
}

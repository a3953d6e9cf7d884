// Package actors builds pods whose containers take set times and write down what
// they see. The same pod runs in the embedded runtime, which goes by its
// annotations, and as the test workload on a real one.
package actors

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// The test images. QuitImage has SIGQUIT as its STOPSIGNAL.
const (
	Image      = "winddown.test/workload:1"
	QuitImage  = "winddown.test/workload-quit:1"
	PauseImage = "winddown.test/pause:1"
)

// LogDir is where containers write, on the node and inside each of them.
const LogDir = "/var/log/witness"

// Port is where a container that serves listens.
const Port = 8080

// Actor is a container.
type Actor struct {
	corev1.Container
	exits, hookTakes string
}

// Main returns a container that exits that long after its signal, or "never".
func Main(name, exits string) Actor {
	return Actor{exits: exits, Container: corev1.Container{
		Name: name, Image: Image, ImagePullPolicy: corev1.PullNever,
		Args:         []string{"serve", "-name=" + name, "-takes=" + exits},
		VolumeMounts: []corev1.VolumeMount{{Name: "witness", MountPath: LogDir}},
	}}
}

// Sidecar is Main for a sidecar.
func Sidecar(name, exits string) Actor {
	a := Main(name, exits)
	a.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	return a
}

func (a Actor) hook(h corev1.LifecycleHandler, takes string) Actor {
	a.Lifecycle, a.hookTakes = &corev1.Lifecycle{PreStop: &h}, takes
	return a
}

// ExecHook adds an exec hook.
func (a Actor) ExecHook(takes string) Actor {
	return a.hook(corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"/workload", "hook", "-name=" + a.Name, "-takes=" + takes}}}, takes)
}

// HTTPHook adds an httpGet hook to a container that serves.
func (a Actor) HTTPHook(takes string) Actor {
	return a.hook(corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/hook?takes=" + takes, Port: intstr.FromString("http")}}, takes)
}

// SleepHook adds a sleep hook, which the container cannot see.
func (a Actor) SleepHook(seconds int64) Actor {
	return a.hook(corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}}, strconv.FormatInt(seconds, 10)+"s")
}

// Serving has the container listen on "tcp" or "tcp4", with a readiness probe.
func (a Actor) Serving(network string) Actor {
	a.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: Port}}
	a.ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 5, ProbeHandler: corev1.ProbeHandler{
		HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromString("http")},
	}}
	return a.With(fmt.Sprintf("-listen=%s:%d", network, Port))
}

// Listening has the container serve hooks, on a port of its own.
func (a Actor) Listening(port int) Actor {
	a.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: int32(port)}}
	return a.With(fmt.Sprint("-listen=tcp:", port))
}

// With adds flags of the test workload.
func (a Actor) With(flags ...string) Actor {
	a.Args = append(a.Args, flags...)
	return a
}

// Pod returns a pod in the default namespace, labelled app=name.
func Pod(name string, grace int64, actors ...Actor) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": name}, Annotations: map[string]string{}},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: &grace, AutomountServiceAccountToken: new(false),
			Volumes: []corev1.Volume{{Name: "witness", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: LogDir}}}},
		},
	}
	log := "-log=" + LogDir + "/" + name
	for _, a := range actors {
		c := *a.DeepCopy()
		c.Args = append(c.Args, log)
		pod.Annotations[api.ExitAfterPrefix+c.Name] = a.exits
		if hook := podspec.PreStop(&c); hook != nil {
			pod.Annotations[api.PreStopTakesPrefix+c.Name] = a.hookTakes
			if hook.Exec != nil {
				hook.Exec.Command = append(hook.Exec.Command, log)
			}
		}
		if c.RestartPolicy != nil {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, c)
		} else {
			pod.Spec.Containers = append(pod.Spec.Containers, c)
		}
	}
	return pod
}

// Client returns a pod that loads a URL.
func Client(name, url string) *corev1.Pod {
	pod := Pod(name, 1, Main("app", "0s"))
	c := &pod.Spec.Containers[0]
	c.Args = append(append([]string{"load"}, c.Args[1:]...), url)
	return pod
}

// HandingOver gives pod the gate, and its container "app" a handover that takes
// that long, or "never" ends.
func HandingOver(takes string, timeoutSeconds int, pod *corev1.Pod) *corev1.Pod {
	lines := []string{"container: app", fmt.Sprint("timeoutSeconds: ", timeoutSeconds)}
	for _, handler := range []string{"begin", "done", "undo"} {
		lines = append(lines, fmt.Sprintf("%s: {exec: {command: [/workload, %[1]s, -name=app, -takes=%s, -log=%s/%s]}}", handler, takes, LogDir, pod.Name))
	}
	pod.Annotations[api.HandoverAnnotation] = strings.Join(lines, "\n")
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: podspec.Serving}}
	return pod
}

// Replicated has each pod that is made from pod keep a log under its own name, so
// that replicas on one node can be told apart.
func Replicated(pod *corev1.Pod) *corev1.Pod {
	name := corev1.EnvVar{Name: "LOG_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Env = append(containers[i].Env, name)
		}
	}
	return pod
}

// OwnedBy makes pod look like one of a controller's.
func OwnedBy(kind string, pod *corev1.Pod) *corev1.Pod {
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: pod.Name, Controller: new(true)}}
	return pod
}

// Package fakecri is a container runtime in memory that stops things as containerd
// does. It serves the demo and the tests, and a contract suite holds it to the real
// one.
//
// It touches only the listener that it is given.
package fakecri

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/containerd/containerd/api/services/events/v1"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

// Runtime holds pods whose containers take the time that their annotations
// declare. An exec knows "true", "false" and "sleep SECONDS"; a container's own
// hook takes as long as a plan would say.
type Runtime struct {
	// PlainCRI leaves out containerd's event service. Set it before Serve.
	PlainCRI bool

	mu          sync.Mutex
	server      *grpc.Server
	sandboxes   map[string]*sandbox   // by ID
	containers  map[string]*container // by ID
	subscribers map[chan *container]bool
	log         map[string][]Happening // by pod name
	serial      int64
}

type sandbox struct {
	item       *cri.PodSandbox
	pod        *corev1.Pod
	ip         string
	containers []*container
}

type container struct {
	item    *cri.Container
	sandbox *sandbox
	spec    *corev1.Container
	// name has "#2" added for a second attempt, and so on.
	name      string
	startedAt time.Time
	endedAt   time.Time
	signalled bool
	hangs     bool
	exitCode  int32
	exited    chan struct{}
}

// Happening is something that a container saw.
type Happening struct {
	At        time.Time
	Container string
	Kind      ordering.EventKind
	Killed    bool
}

// Serve answers on l until Stop.
func (r *Runtime) Serve(l net.Listener) {
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	cri.RegisterRuntimeServiceServer(server, criService{r: r})
	if !r.PlainCRI {
		events.RegisterEventsServer(server, eventService{r: r})
	}
	r.mu.Lock()
	r.server = server
	r.mu.Unlock()
	go server.Serve(l) //nolint:errcheck // it ends with Stop, which waits for it
}

// Stop drops every connection. As with containerd, the containers run on, and
// it forgets which were signalled. Serve may be called again.
func (r *Runtime) Stop() {
	r.mu.Lock()
	server := r.server
	r.mu.Unlock()
	server.Stop()

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.containers {
		c.signalled = false
	}
}

// Start runs pod as the kubelet would. Its address is on loopback.
func (r *Runtime) Start(pod *corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.serial++; r.sandboxes == nil {
		r.sandboxes, r.containers, r.log = map[string]*sandbox{}, map[string]*container{}, map[string][]Happening{}
	}
	s := &sandbox{pod: pod, item: &cri.PodSandbox{
		Id: fmt.Sprint("sandbox-", r.serial), CreatedAt: r.serial, Labels: pod.Labels, Annotations: pod.Annotations,
		Metadata: &cri.PodSandboxMetadata{Name: pod.Name, Namespace: pod.Namespace, Uid: cmp.Or(string(pod.UID), pod.Name)},
	}}
	if n := len(r.sandboxes) + 2; !pod.Spec.HostNetwork {
		s.ip = fmt.Sprintf("127.88.%d.%d", n/256, n%256)
	}
	r.sandboxes[s.item.GetId()] = s
	for _, c := range podspec.Graph(pod, 0).Containers {
		if !c.Stopped {
			r.start(s, c.Name)
		}
	}
}

// StartContainer starts a container in the sandbox that Start made for pod. It is
// false if that has been stopped, or the container is running.
func (r *Runtime) StartContainer(pod *corev1.Pod, name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sandboxes {
		if s.pod == pod && s.item.GetState() == cri.PodSandboxState_SANDBOX_READY {
			return r.start(s, name)
		}
	}
	return false
}

func (r *Runtime) start(s *sandbox, name string) bool {
	spec, attempt := podspec.Container(s.pod, name), 1
	for _, earlier := range s.containers {
		if earlier.spec.Name == name {
			if attempt++; earlier.running() {
				return false
			}
		}
	}
	r.serial++
	c := &container{
		sandbox: s, spec: spec, name: strings.TrimSuffix(fmt.Sprint(name, "#", attempt), "#1"), startedAt: time.Now(), exited: make(chan struct{}),
		item: &cri.Container{
			Id: fmt.Sprint("container-", r.serial), PodSandboxId: s.item.GetId(), CreatedAt: r.serial,
			Metadata: &cri.ContainerMetadata{Name: name}, State: cri.ContainerState_CONTAINER_RUNNING,
			Annotations: KubeletAnnotations(s.pod, spec),
		},
	}
	r.containers[c.item.GetId()], s.containers = c, append(s.containers, c)
	return true
}

func (c *container) running() bool { return c.item.GetState() == cri.ContainerState_CONTAINER_RUNNING }

// KubeletAnnotations returns what the kubelet tells a runtime about a container.
func KubeletAnnotations(pod *corev1.Pod, c *corev1.Container) map[string]string {
	annotations := map[string]string{podspec.RecordedGrace: strconv.Itoa(int(podspec.Grace(pod) / time.Second))}
	if hook := podspec.PreStop(c); hook != nil {
		text, _ := json.Marshal(hook) // API types always encode
		annotations[podspec.RecordedHook] = string(text)
	}
	if len(c.Ports) > 0 {
		text, _ := json.Marshal(c.Ports)
		annotations[podspec.RecordedPorts] = string(text)
	}
	return annotations
}

// Hang makes every stop of a pod's containers block, as a wedged shim does.
func (r *Runtime) Hang(pod string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.containers {
		c.hangs = c.hangs || c.sandbox.pod.Name == pod
	}
}

// Finish has a container exit 0 by itself.
func (r *Runtime) Finish(pod, name string) {
	r.mu.Lock()
	containers := slices.Collect(maps.Values(r.containers))
	r.mu.Unlock()
	for _, c := range containers {
		if c.sandbox.pod.Name == pod && c.name == name {
			r.exit(c, 0)
		}
	}
}

// Log returns what the containers of a pod saw.
func (r *Runtime) Log(pod string) []Happening {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.log[pod])
}

// note needs r.mu held, and so does signal.
func (r *Runtime) note(c *container, kind ordering.EventKind) {
	pod := c.sandbox.pod.Name
	r.log[pod] = append(r.log[pod], Happening{time.Now(), c.name, kind, c.exitCode == runtime.ExitKilled})
}

func (r *Runtime) signal(c *container) {
	r.note(c, ordering.Signalled)
	if d := podspec.ExitTime(c.sandbox.pod, c.spec).Duration; d != ordering.Never {
		time.AfterFunc(d, func() { r.exit(c, 0) })
	}
}

func (r *Runtime) exit(c *container, code int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !c.running() {
		return
	}
	c.item.State, c.exitCode, c.endedAt = cri.ContainerState_CONTAINER_EXITED, code, time.Now()
	r.note(c, ordering.Ended)
	close(c.exited)
	for subscriber := range r.subscribers {
		select {
		case subscriber <- c:
		default: // a slow reader misses events
		}
	}
}

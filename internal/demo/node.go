package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/fakecri"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/probes"
	"github.com/winddown-dev/winddown/runtime"
)

// startupPatience is how long pods get to become ready. Some never will, such
// as one whose status has a container waiting.
const startupPatience = 2 * time.Second

// Node starts pods on a node, and calls use with a client of its agent once they
// are ready. Of the settings it heeds only the policy.
func Node(ctx context.Context, settings config.Settings, pods []*corev1.Pod, use func(agent.Client) error) error {
	dir, err := os.MkdirTemp("", "winddown")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	socket := filepath.Join(dir, "cri.sock")
	l, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	var node fakecri.Runtime
	node.Serve(l)
	defer node.Stop()
	host := &host{cluster: newCluster()}
	for i, pod := range pods {
		pod = confine(pod)
		pod.UID = types.UID(fmt.Sprint("demo-", i))
		node.Start(pod)
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		host.pods = append(host.pods, pod)
	}
	client, err := runtime.Dial(socket)
	if err != nil {
		return err
	}
	defer client.Close()

	settings.Mode, settings.Release, settings.ExecProbes = config.Enforce, "auto", true
	settings.StateDir, settings.RunDir, settings.Listen = dir, dir, "127.0.0.1:0"
	a, err := agent.New(&settings, client, host.forAgent(), zap.NewNop())
	if err != nil {
		return err
	}
	host.agent = agent.Client{Listen: a.Addr(), RunDir: dir}

	ctx, cancel := context.WithCancel(ctx)
	var agentErr error
	var wg sync.WaitGroup
	wg.Go(func() { agentErr = a.Run(ctx) })
	starting, stopWaiting := context.WithTimeout(ctx, startupPatience)
	defer stopWaiting()
	_ = host.await(starting, func(t probes.Addresses) bool { return len(t.Ready) > 0 && len(t.NotReady) == 0 })
	err = use(host.agent)
	cancel()
	wg.Wait()
	return errors.Join(err, agentErr)
}

// confine returns pod with its probes and hooks turned into commands of the
// embedded runtime, and no handover, so that no manifest makes the demo call a real address.
func confine(original *corev1.Pod) *corev1.Pod {
	pod := original.DeepCopy()
	pod.Spec.ReadinessGates, pod.Status.PodIPs = nil, nil
	delete(pod.Annotations, api.HandoverAnnotation)
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = nil, nil
	for c := range podspec.Containers(pod) {
		c.StartupProbe = nil
		if c.ReadinessProbe != nil {
			c.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}}
		}
		if hook := podspec.PreStop(c); hook != nil && hook.HTTPGet != nil && podspec.HookObstacle(pod, c) == "" {
			*hook = corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"GET", hook.HTTPGet.Path}}}
		}
	}
	return pod
}

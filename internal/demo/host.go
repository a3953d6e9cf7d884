package demo

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/probes"
)

// host is a machine with no kubelet, no mounts and no API server. The agent's
// own ready list stands in for EndpointSlices.
type host struct {
	*kube.Client
	pods  []*corev1.Pod
	agent agent.Client
}

func (h *host) forAgent() agent.Host {
	return agent.Host{
		Host:          shutdown.Host{Cluster: h, Fence: h, Volumes: h, System: h},
		Specs:         inventory.Sources{API: func() ([]*corev1.Pod, bool) { return h.pods, true }},
		KubeletConfig: func() (kubelet.Config, error) { return kubelet.Config{}, nil },
	}
}

func (h *host) await(ctx context.Context, holds func(probes.Addresses) bool) error {
	reached := errors.New("reached")
	err := h.agent.Addresses(ctx, true, func(table probes.Addresses) error {
		if holds(table) {
			return reached
		}
		return nil
	})
	if errors.Is(err, reached) {
		return nil
	}
	return err
}

// Selected takes a pod that declares a port to be behind a Service.
func (h *host) Selected(context.Context, string) (map[types.UID]bool, error) {
	selected := map[types.UID]bool{}
	for _, pod := range h.pods {
		selected[pod.UID] = slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return len(c.Ports) > 0 })
	}
	return selected, nil
}

func (h *host) AwaitUnlisted(ctx context.Context, _ string, pods []types.UID) ([]types.UID, error) {
	if err := h.await(ctx, func(table probes.Addresses) bool {
		return !slices.ContainsFunc(table.Ready, func(a probes.Address) bool { return slices.Contains(pods, types.UID(a.UID)) })
	}); err != nil {
		return pods, err
	}
	return nil, nil
}

func (*host) MarkNotReady(context.Context, kube.Ref, bool) error { return nil }
func (*host) Restore(context.Context) error                      { return nil }

func (*host) Profile(context.Context) node.Profile             { return node.Profile{} }
func (*host) KubeletRuns(context.Context) bool                 { return false }
func (*host) Pause(context.Context, time.Time) (string, error) { return "no kubelet runs", nil }
func (*host) Keep(context.Context)                             {}
func (*host) StopKubelet(context.Context) error                { return nil }
func (*host) Lift(context.Context) error                       { return nil }

func (*host) Unmount(context.Context, string) (int, error) { return 0, nil }
func (*host) Remaining() (map[string]string, error)        { return nil, nil }

func (*host) Stopping(context.Context) (bool, error) { return false, nil }
func (*host) BootID() string                         { return "demo" }

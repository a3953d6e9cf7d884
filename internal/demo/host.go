package demo

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/node/volumes"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/probes"
)

// host is a machine with no kubelet, no mounts and a make-believe cluster. The agent's
// own ready list shows when a withdrawal has taken effect.
type host struct {
	*cluster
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

func (h *host) AwaitUnlisted(ctx context.Context, _ *corev1.Pod, object types.UID) error {
	return h.await(ctx, func(table probes.Addresses) bool {
		return !slices.ContainsFunc(table.Ready, func(a probes.Address) bool { return a.UID == string(object) })
	})
}

func (*host) Profile(context.Context) node.Profile             { return node.Profile{} }
func (*host) KubeletRuns(context.Context) bool                 { return false }
func (*host) Pause(context.Context, time.Time) (string, error) { return "no kubelet runs", nil }
func (*host) Keep(context.Context)                             {}
func (*host) StopKubelet(context.Context) error                { return nil }
func (*host) Lift(context.Context) error                       { return nil }

func (*host) Unmount(context.Context, string) (volumes.Released, error) {
	return volumes.Released{}, nil
}
func (*host) Remaining() (map[string]string, error) { return nil, nil }

func (*host) Stopping(context.Context) (bool, error) { return false, nil }
func (*host) End(context.Context, api.Cause) error   { return errors.ErrUnsupported }
func (*host) Tell(context.Context, string) error     { return errors.ErrUnsupported }
func (*host) BootID() string                         { return "demo" }

package main

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/node/trust"
	"github.com/winddown-dev/winddown/internal/shutdown/cluster"
	"github.com/winddown-dev/winddown/runtime"
	"github.com/winddown-dev/winddown/systemd"
)

func dialRuntime(s *config.Settings) (*runtime.Client, error) {
	if err := kube.CheckKubeconfig(s.Identity.Kubeconfig); err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", s.Identity.Kubeconfig, err)
	}
	endpoint, err := agent.FindRuntime(s)
	if err != nil {
		return nil, err
	}
	if err := trust.IfPresent(strings.TrimPrefix(endpoint, "unix://"), s.RunDir, s.StateDir); err != nil {
		return nil, err
	}
	return runtime.Dial(endpoint)
}

// ownNode returns the identity of this machine's kubelet, which is empty on a machine that is no node.
func ownNode(ctx context.Context, s *config.Settings) kubelet.Identity {
	manager := &systemd.Manager{Address: s.BusAddress}
	defer manager.Close()
	locator := agent.NewLocator(s, manager)
	if p, _ := locator.Find(ctx); p.PID == 0 && s.Identity.NodeName == "" {
		return kubelet.Identity{}
	}
	return locator.Identity()
}

// sourcesOnce lists the node's pods in the API server now, where the agent watches
// them. Later, a silent server would use up the time that the runtime has to answer.
func sourcesOnce(ctx context.Context, s *config.Settings) (*cluster.Cluster, inventory.Sources) {
	manager := &systemd.Manager{Address: s.BusAddress}
	defer manager.Close()
	id := agent.NewLocator(s, manager).Identity()
	identity := func() kubelet.Identity { return id }
	client := kube.New(identity)
	pods, ok := inventory.ListOnce(ctx, client)
	return cluster.New(client), inventory.Sources{API: func() ([]*corev1.Pod, bool) { return pods, ok }, Identity: identity, StateDir: s.StateDir}
}

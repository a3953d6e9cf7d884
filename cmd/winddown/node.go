package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/runtime"
)

func dialRuntime(s *config.Settings) (*runtime.Client, error) {
	if err := kube.CheckKubeconfig(s.Identity.Kubeconfig); err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", s.Identity.Kubeconfig, err)
	}
	endpoint, err := runtime.Discover(s.RuntimeEndpoint)
	if err != nil {
		return nil, err
	}
	return runtime.Dial(endpoint)
}

// sourcesOnce lists the node's pods in the API server now, where the agent watches
// them. Later, a silent server would use up the time that the runtime has to answer.
func sourcesOnce(ctx context.Context, s *config.Settings) (*kube.Client, inventory.Sources) {
	locator := &kubelet.Locator{Given: s.Identity}
	api := kube.New(locator.Identity)
	pods, ok := api.Pods(ctx)
	return api, inventory.Sources{API: func() ([]*corev1.Pod, bool) { return pods, ok }, Identity: locator.Identity, StateDir: s.StateDir}
}

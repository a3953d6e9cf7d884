//go:build linux

package rig

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/winddown-dev/winddown/internal/fakecri"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
)

// StartOverCRI runs pod on a node without a kubelet, as the kubelet would.
func (n *Node) StartOverCRI(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	conn, err := grpc.NewClient("unix://"+n.Socket(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()
	client, ctx := cri.NewRuntimeServiceClient(conn), t.Context()

	namespaces := &cri.NamespaceOption{Pid: cri.NamespaceMode_CONTAINER}
	config := &cri.PodSandboxConfig{
		Metadata: &cri.PodSandboxMetadata{Namespace: pod.Namespace, Name: pod.Name, Uid: cmp.Or(string(pod.UID), "uid-"+pod.Name)},
		Labels:   pod.Labels, Annotations: pod.Annotations,
		Linux: &cri.LinuxPodSandboxConfig{SecurityContext: &cri.LinuxSandboxSecurityContext{NamespaceOptions: namespaces}},
	}
	sandbox, err := client.RunPodSandbox(ctx, &cri.RunPodSandboxRequest{Config: config})
	require.NoError(t, err)
	for c := range podspec.Containers(pod) {
		created, err := client.CreateContainer(ctx, &cri.CreateContainerRequest{
			PodSandboxId: sandbox.GetPodSandboxId(), SandboxConfig: config,
			Config: &cri.ContainerConfig{
				Metadata: &cri.ContainerMetadata{Name: c.Name}, Image: &cri.ImageSpec{Image: c.Image}, Args: c.Args,
				Annotations: fakecri.KubeletAnnotations(pod, c),
				Mounts:      []*cri.Mount{{HostPath: actors.LogDir, ContainerPath: actors.LogDir}},
				Linux:       &cri.LinuxContainerConfig{SecurityContext: &cri.LinuxContainerSecurityContext{NamespaceOptions: namespaces}},
			},
		})
		require.NoError(t, err)
		_, err = client.StartContainer(ctx, &cri.StartContainerRequest{ContainerId: created.GetContainerId()})
		require.NoError(t, err)
		n.Until(c.Name+" has started", func() bool { return n.Log(pod.Name).Has(c.Name, actors.Start) })
	}
}

package runtime

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Sandbox is a pod as the runtime knows it. Labels and annotations are those
// it was created with.
type Sandbox struct {
	ID                   string
	UID, Namespace, Name string
	Labels, Annotations  map[string]string
	// Ready is false once the sandbox has been stopped.
	Ready bool
	// Containers has every attempt that the runtime remembers, oldest first.
	Containers []Container
}

// Container is one attempt at running a container.
type Container struct {
	ID, Name    string
	Annotations map[string]string
	Running     bool
}

// alive counts a container in an unknown state, as it may well be running.
func alive(state cri.ContainerState) bool {
	return state == cri.ContainerState_CONTAINER_RUNNING || state == cri.ContainerState_CONTAINER_UNKNOWN
}

// Sandboxes lists the runtime's sandboxes, oldest first.
func (c *Client) Sandboxes(ctx context.Context) ([]Sandbox, error) {
	// Containers come first, so that each one's sandbox is in the second list.
	containers, err := c.cri.ListContainers(ctx, &cri.ListContainersRequest{})
	if err != nil {
		return nil, fmt.Errorf("list containers: %w", err)
	}
	sandboxes, err := c.cri.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	if err != nil {
		return nil, fmt.Errorf("list sandboxes: %w", err)
	}
	slices.SortStableFunc(containers.GetContainers(), func(a, b *cri.Container) int { return cmp.Compare(a.GetCreatedAt(), b.GetCreatedAt()) })
	slices.SortStableFunc(sandboxes.GetItems(), func(a, b *cri.PodSandbox) int { return cmp.Compare(a.GetCreatedAt(), b.GetCreatedAt()) })

	bySandbox := map[string][]Container{}
	for _, item := range containers.GetContainers() {
		bySandbox[item.GetPodSandboxId()] = append(bySandbox[item.GetPodSandboxId()], Container{
			ID: item.GetId(), Name: item.GetMetadata().GetName(), Annotations: item.GetAnnotations(), Running: alive(item.GetState()),
		})
	}
	var list []Sandbox
	for _, item := range sandboxes.GetItems() {
		meta := item.GetMetadata()
		list = append(list, Sandbox{
			ID: item.GetId(), UID: meta.GetUid(), Namespace: meta.GetNamespace(), Name: meta.GetName(),
			Labels: item.GetLabels(), Annotations: item.GetAnnotations(),
			Ready: item.GetState() == cri.PodSandboxState_SANDBOX_READY, Containers: bySandbox[item.GetId()],
		})
	}
	return list, nil
}

// Network is how a sandbox is reached.
type Network struct {
	// IPs is empty on the host network, and once the sandbox has been stopped.
	IPs  []string
	Host bool
}

// Network returns a sandbox's addresses.
func (c *Client) Network(ctx context.Context, sandboxID string) (Network, error) {
	resp, err := c.cri.PodSandboxStatus(ctx, &cri.PodSandboxStatusRequest{PodSandboxId: sandboxID})
	if err != nil {
		return Network{}, fmt.Errorf("get sandbox status: %w", err)
	}
	s := resp.GetStatus()
	n := Network{Host: s.GetLinux().GetNamespaces().GetOptions().GetNetwork() == cri.NamespaceMode_NODE}
	if ip := s.GetNetwork().GetIp(); ip != "" && !n.Host {
		n.IPs = []string{ip}
		for _, more := range s.GetNetwork().GetAdditionalIps() {
			n.IPs = append(n.IPs, more.GetIp())
		}
	}
	return n, nil
}

// ExitUnknown is the exit code of a container whose record is gone.
const ExitUnknown = -1

// ExitKilled is the exit code of a container that SIGKILL ended.
const ExitKilled = 137

// Status is a container's state.
type Status struct {
	Running               bool
	StartedAt, FinishedAt time.Time
	ExitCode              int32
}

// Status returns a container's state. One that the runtime does not know has ended.
func (c *Client) Status(ctx context.Context, containerID string) (Status, error) {
	return c.status(ctx, containerID)
}

func (c *Client) status(ctx context.Context, id string, options ...grpc.CallOption) (Status, error) {
	resp, err := c.cri.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: id}, options...)
	if status.Code(err) == codes.NotFound {
		return Status{ExitCode: ExitUnknown}, nil
	} else if err != nil {
		return Status{}, fmt.Errorf("get container status: %w", err)
	}
	s := resp.GetStatus()
	return Status{
		Running: alive(s.GetState()), ExitCode: s.GetExitCode(),
		StartedAt: time.Unix(0, s.GetStartedAt()), FinishedAt: time.Unix(0, s.GetFinishedAt()),
	}, nil
}

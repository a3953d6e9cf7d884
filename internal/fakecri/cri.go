package fakecri

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

type criService struct {
	cri.UnimplementedRuntimeServiceServer
	r *Runtime
}

var errNotFound = status.Error(codes.NotFound, "not found")

func (s criService) container(id string) *container {
	s.r.mu.Lock()
	defer s.r.mu.Unlock()
	return s.r.containers[id]
}

func (criService) Version(context.Context, *cri.VersionRequest) (*cri.VersionResponse, error) {
	return &cri.VersionResponse{RuntimeName: "embedded", RuntimeVersion: "1", RuntimeApiVersion: "v1"}, nil
}

func (s criService) ListPodSandbox(context.Context, *cri.ListPodSandboxRequest) (*cri.ListPodSandboxResponse, error) {
	s.r.mu.Lock()
	defer s.r.mu.Unlock()
	resp := &cri.ListPodSandboxResponse{}
	for _, sb := range s.r.sandboxes {
		resp.Items = append(resp.Items, proto.CloneOf(sb.item))
	}
	return resp, nil
}

func (s criService) PodSandboxStatus(_ context.Context, req *cri.PodSandboxStatusRequest) (*cri.PodSandboxStatusResponse, error) {
	s.r.mu.Lock()
	defer s.r.mu.Unlock()
	sb := s.r.sandboxes[req.GetPodSandboxId()]
	if sb == nil {
		return nil, errNotFound
	}
	options := &cri.NamespaceOption{}
	if sb.pod.Spec.HostNetwork {
		options.Network = cri.NamespaceMode_NODE
	}
	return &cri.PodSandboxStatusResponse{Status: &cri.PodSandboxStatus{
		Id: sb.item.GetId(), State: sb.item.GetState(), Network: &cri.PodSandboxNetworkStatus{Ip: sb.ip},
		Linux: &cri.LinuxPodSandboxStatus{Namespaces: &cri.Namespace{Options: options}},
	}}, nil
}

func (s criService) ListContainers(_ context.Context, req *cri.ListContainersRequest) (*cri.ListContainersResponse, error) {
	s.r.mu.Lock()
	defer s.r.mu.Unlock()
	var containers []*container
	if id := req.GetFilter().GetPodSandboxId(); id == "" {
		containers = slices.Collect(maps.Values(s.r.containers))
	} else if sb := s.r.sandboxes[id]; sb != nil {
		containers = sb.containers
	}
	resp := &cri.ListContainersResponse{}
	for _, c := range containers {
		if s.r.containers[c.item.GetId()] != nil { // or it has been removed
			resp.Containers = append(resp.Containers, proto.CloneOf(c.item))
		}
	}
	return resp, nil
}

func (s criService) ContainerStatus(_ context.Context, req *cri.ContainerStatusRequest) (*cri.ContainerStatusResponse, error) {
	c := s.container(req.GetContainerId())
	if c == nil {
		return nil, errNotFound
	}
	s.r.mu.Lock()
	defer s.r.mu.Unlock()
	return &cri.ContainerStatusResponse{Status: &cri.ContainerStatus{
		Id: c.item.GetId(), State: c.item.GetState(), ExitCode: c.exitCode,
		StartedAt: c.startedAt.UnixNano(), FinishedAt: c.endedAt.UnixNano(),
	}}, nil
}

// StopContainer signals once across all callers, while each caller's own
// timeout kills, unless that caller has gone.
func (s criService) StopContainer(ctx context.Context, req *cri.StopContainerRequest) (*cri.StopContainerResponse, error) {
	c := s.container(req.GetContainerId())
	if c == nil {
		return &cri.StopContainerResponse{}, nil
	}
	s.r.mu.Lock()
	hangs := c.hangs
	if !hangs && !c.signalled && req.GetTimeout() > 0 && c.running() {
		c.signalled = true
		s.r.signal(c)
	}
	s.r.mu.Unlock()

	var kill <-chan time.Time
	if !hangs {
		// The extra nanosecond lets an exit at the very deadline win.
		kill = time.After(time.Duration(req.GetTimeout())*time.Second + 1)
	}
	select {
	case <-kill:
		s.r.exit(c, runtime.ExitKilled)
	case <-c.exited:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return &cri.StopContainerResponse{}, nil
}

// StopPodSandbox kills whatever still runs, with no grace.
func (s criService) StopPodSandbox(_ context.Context, req *cri.StopPodSandboxRequest) (*cri.StopPodSandboxResponse, error) {
	s.r.mu.Lock()
	var containers []*container
	if sb := s.r.sandboxes[req.GetPodSandboxId()]; sb != nil {
		sb.item.State, sb.ip, containers = cri.PodSandboxState_SANDBOX_NOTREADY, "", sb.containers
	}
	s.r.mu.Unlock()
	for _, c := range containers {
		s.r.exit(c, runtime.ExitKilled)
	}
	return &cri.StopPodSandboxResponse{}, nil
}

func (s criService) RemoveContainer(_ context.Context, req *cri.RemoveContainerRequest) (*cri.RemoveContainerResponse, error) {
	if c := s.container(req.GetContainerId()); c != nil {
		s.r.exit(c, runtime.ExitKilled)
		s.r.mu.Lock()
		defer s.r.mu.Unlock()
		delete(s.r.containers, c.item.GetId())
	}
	return &cri.RemoveContainerResponse{}, nil
}

func (s criService) ExecSync(ctx context.Context, req *cri.ExecSyncRequest) (*cri.ExecSyncResponse, error) {
	c, command := s.container(req.GetContainerId()), req.GetCmd()
	if c == nil {
		return nil, errNotFound
	}
	select {
	case <-c.exited:
		return nil, status.Error(codes.Unknown, "container is in CONTAINER_EXITED state")
	default:
	}

	resp := &cri.ExecSyncResponse{}
	var takes time.Duration
	switch hook := podspec.PreStop(c.spec); {
	case hook != nil && hook.Exec != nil && slices.Equal(hook.Exec.Command, command):
		takes = podspec.HookLength(c.sandbox.pod, c.spec).Duration
		s.r.mu.Lock()
		s.r.note(c, ordering.HookStarted)
		s.r.mu.Unlock()
	case slices.Equal(command, []string{"true"}):
	case slices.Equal(command, []string{"false"}):
		resp.ExitCode = 1
	case len(command) == 2 && command[0] == "sleep":
		seconds, _ := strconv.Atoi(command[1]) // anything else sleeps for no time
		takes = time.Duration(seconds) * time.Second
	default:
		return nil, status.Error(codes.Unknown, "executable file not found in $PATH")
	}

	var done, timeout <-chan time.Time
	if takes != ordering.Never {
		done = time.After(takes)
	}
	if req.GetTimeout() > 0 {
		timeout = time.After(time.Duration(req.GetTimeout()) * time.Second)
	}
	select {
	case <-done:
	case <-c.exited:
		resp.ExitCode = runtime.ExitKilled
	case <-timeout:
		return nil, status.Error(codes.DeadlineExceeded, "timeout exceeded")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return resp, nil
}

package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// stopSlack is how long after SIGKILL was due a stop may go on. The call's
	// deadline has to lie well past its timeout: cancelling the call cancels
	// the SIGKILL too.
	stopSlack  = 30 * time.Second
	retryPause = 100 * time.Millisecond
)

// ErrRunning is the refusal of a call that would kill a running container.
var ErrRunning = errors.New("a container is still running")

// StopContainer sends a container its stop signal, and SIGKILL after timeout.
// It returns the exit code, and rides out failed calls and a restart of the runtime.
//
// containerd sends no SIGKILL once ctx has ended: the container is then left
// running.
func (c *Client) StopContainer(ctx context.Context, id string, timeout time.Duration) (exitCode int32, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout+stopSlack)
	defer cancel()

	// containerd signals once however often it is asked, but forgets that when it
	// restarts. So a call that may have arrived is repeated only on the same
	// connection. On another, just its SIGKILL is made up for, at killAt.
	var killAt time.Time
	var askedOn int64
	for {
		s, err := c.status(ctx, id, grpc.WaitForReady(true))
		if err == nil && !s.Running {
			return s.ExitCode, nil
		}
		if now, on := time.Now(), c.connections.Load(); err == nil && (on == askedOn || !now.Before(killAt)) {
			due, reached := cmp.Or(killAt, now.Add(timeout)), new(peer.Peer)
			request := &cri.StopContainerRequest{ContainerId: id, Timeout: ceilSeconds(max(0, due.Sub(now)))}
			if _, err = c.cri.StopContainer(ctx, request, grpc.Peer(reached)); err == nil || status.Code(err) == codes.NotFound {
				return c.exitCode(ctx, id), nil
			}
			if reached.Addr != nil {
				killAt, askedOn = due, on
			}
		}
		if code := status.Code(err); code == codes.Unimplemented || code == codes.PermissionDenied || code == codes.InvalidArgument {
			return 0, err
		}
		if ended := sleep(ctx, retryPause); ended != nil {
			return 0, cmp.Or(err, ended)
		}
	}
}

func (c *Client) exitCode(ctx context.Context, id string) int32 {
	s, err := c.status(ctx, id)
	if err != nil {
		return ExitUnknown
	}
	return s.ExitCode
}

// RunningIn returns the containers of a sandbox that CRI shows as running.
func (c *Client) RunningIn(ctx context.Context, sandboxID string) (running []Container, _ error) {
	var list *cri.ListContainersResponse
	if err := again(ctx, func() (err error) {
		list, err = c.cri.ListContainers(ctx, &cri.ListContainersRequest{Filter: &cri.ContainerFilter{PodSandboxId: sandboxID}}, grpc.WaitForReady(true))
		return err
	}); err != nil {
		return nil, fmt.Errorf("list containers: %w", err)
	}
	for _, item := range list.GetContainers() {
		if alive(item.GetState()) {
			running = append(running, Container{ID: item.GetId(), Name: item.GetMetadata().GetName(), Annotations: item.GetAnnotations(), Running: true})
		}
	}
	return running, nil
}

// Idle returns [ErrRunning] if a container runs in the sandbox.
func (c *Client) Idle(ctx context.Context, sandboxID string) error {
	running, err := c.RunningIn(ctx, sandboxID)
	if len(running) > 0 {
		return fmt.Errorf("%w: %s", ErrRunning, running[0].Name)
	}
	return err
}

// StopSandbox stops a sandbox and tears its network down. The runtime would
// kill whatever still runs in it at once, so it has to be [Client.Idle].
func (c *Client) StopSandbox(ctx context.Context, id string) error {
	if err := c.Idle(ctx, id); err != nil {
		return fmt.Errorf("stop sandbox: %w", err)
	}
	if _, err := c.cri.StopPodSandbox(ctx, &cri.StopPodSandboxRequest{PodSandboxId: id}); err != nil && status.Code(err) != codes.NotFound {
		return fmt.Errorf("stop sandbox: %w", err)
	}
	return nil
}

// RemoveContainer removes the record of a container that has ended, and with it
// the exit code that the kubelet would go by. It refuses a running one with
// [ErrRunning].
func (c *Client) RemoveContainer(ctx context.Context, id string) error {
	err := again(ctx, func() error {
		s, err := c.status(ctx, id, grpc.WaitForReady(true))
		if err == nil && s.Running {
			return ErrRunning
		} else if err == nil {
			_, err = c.cri.RemoveContainer(ctx, &cri.RemoveContainerRequest{ContainerId: id})
		}
		return err
	})
	if err != nil && status.Code(err) != codes.NotFound {
		return fmt.Errorf("remove container: %w", err)
	}
	return nil
}

// again repeats a call that a restart of the runtime has broken off.
func again(ctx context.Context, call func() error) error {
	for {
		if err := call(); status.Code(err) != codes.Unavailable || sleep(ctx, retryPause) != nil {
			return err
		}
	}
}

func ceilSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

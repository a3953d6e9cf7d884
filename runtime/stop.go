package runtime

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// stopSlack is how long after SIGKILL was due a stop may go on. The call's
	// deadline has to lie well past its timeout: cancelling the call cancels
	// the SIGKILL too.
	stopSlack = 30 * time.Second
	// signalLatency is how long a call takes, at most, to send its signal.
	signalLatency = 500 * time.Millisecond
	retryPause    = 100 * time.Millisecond
)

// ErrRunning is the refusal of a call that would kill a running container.
var ErrRunning = errors.New("a container is still running")

// StopContainer sends a container its stop signal, and SIGKILL after timeout.
// It returns the exit code, and rides out a restart of the runtime.
//
// containerd sends no SIGKILL once ctx has ended: the container is then left
// running.
func (c *Client) StopContainer(ctx context.Context, id string, timeout time.Duration) (exitCode int32, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout+stopSlack)
	defer cancel()

	// A restarted containerd has forgotten that it sent the signal, and would
	// send it again. So a call that got far enough is not repeated: only its
	// SIGKILL is made up for, at killAt.
	var killAt time.Time
	for {
		s, err := c.status(ctx, id, grpc.WaitForReady(true))
		if err == nil && !s.Running {
			return s.ExitCode, nil
		}
		if began := time.Now(); err == nil && !began.Before(killAt) {
			request := &cri.StopContainerRequest{ContainerId: id}
			if killAt.IsZero() {
				request.Timeout = ceilSeconds(timeout)
			}
			if _, err = c.cri.StopContainer(ctx, request); err == nil || status.Code(err) == codes.NotFound {
				return c.exitCode(ctx, id), nil
			}
			if killAt.IsZero() && time.Since(began) > signalLatency {
				killAt = began.Add(timeout)
			}
		}
		if err != nil && status.Code(err) != codes.Unavailable {
			return 0, err
		}
		if err := sleep(ctx, retryPause); err != nil {
			return 0, err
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

// AwaitRecord returns a container's status once CRI shows that it has ended, which
// on a busy node is long after its process has.
func (c *Client) AwaitRecord(ctx context.Context, id string) (Status, error) {
	for pause := 5 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		s, err := c.status(ctx, id, grpc.WaitForReady(true))
		if (err == nil && !s.Running) || (err != nil && status.Code(err) != codes.Unavailable) {
			return s, err
		}
		if err := sleep(ctx, pause); err != nil {
			return s, fmt.Errorf("the runtime still shows it running: %w", err)
		}
	}
}

// Idle returns [ErrRunning] if a container runs in the sandbox.
func (c *Client) Idle(ctx context.Context, sandboxID string) error {
	list, err := c.cri.ListContainers(ctx, &cri.ListContainersRequest{Filter: &cri.ContainerFilter{PodSandboxId: sandboxID}}, grpc.WaitForReady(true))
	if err != nil {
		return fmt.Errorf("list containers: %w", err)
	}
	for _, container := range list.GetContainers() {
		if alive(container.GetState()) {
			return fmt.Errorf("%w: %s", ErrRunning, container.GetMetadata().GetName())
		}
	}
	return nil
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
	s, err := c.status(ctx, id, grpc.WaitForReady(true))
	if err == nil && s.Running {
		err = ErrRunning
	}
	if err == nil {
		_, err = c.cri.RemoveContainer(ctx, &cri.RemoveContainerRequest{ContainerId: id})
	}
	if err != nil && status.Code(err) != codes.NotFound {
		return fmt.Errorf("remove container: %w", err)
	}
	return nil
}

func ceilSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

package runtime

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// containerdNamespace is where containerd keeps what CRI creates.
const containerdNamespace = "k8s.io"

// Exec runs command in a container, without a shell. A non-zero exit is no
// error. When timeout passes, the process is killed and the error is
// [context.DeadlineExceeded]. With 0 there is none, and a runtime that is down is waited for.
func (c *Client) Exec(ctx context.Context, id string, command []string, timeout time.Duration) (exitCode int32, output []byte, err error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout+stopSlack)
		defer cancel()
	}
	resp, err := c.cri.ExecSync(ctx, &cri.ExecSyncRequest{ContainerId: id, Cmd: command, Timeout: ceilSeconds(timeout)}, grpc.WaitForReady(timeout == 0))
	if status.Code(err) == codes.DeadlineExceeded || timedOutInCRIO(resp) {
		return 0, nil, context.DeadlineExceeded
	} else if err != nil {
		return 0, nil, errors.New(status.Convert(err).Message())
	}
	return resp.GetExitCode(), append(resp.GetStdout(), resp.GetStderr()...), nil
}

// HasExecs reports whether something that anyone started by exec runs in a
// container. It fails with a runtime other than containerd and CRI-O.
func (c *Client) HasExecs(ctx context.Context, id string) (bool, error) {
	list, err := tasks.NewTasksClient(c.conn).ListPids(inContainerd(ctx), &tasks.ListPidsRequest{ContainerID: id})
	if status.Code(err) == codes.Unimplemented {
		return c.hasExecsInCRIO(ctx, id)
	} else if err != nil {
		return false, fmt.Errorf("list processes: %w", err)
	}
	for _, process := range list.GetProcesses() {
		if process.GetInfo() != nil { // only an exec has details
			return true, nil
		}
	}
	return false, nil
}

// AwaitExecs returns once [Client.HasExecs] is false, or fails.
func (c *Client) AwaitExecs(ctx context.Context, id string) error {
	for {
		if busy, err := c.HasExecs(ctx, id); !busy {
			return err
		}
		if err := sleep(ctx, retryPause); err != nil {
			return err
		}
	}
}

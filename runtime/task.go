package runtime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/containerd/containerd/api/services/containers/v1"
	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/moby/sys/signal"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// ErrNoTask matches the errors of [Client.Task] that asking again would not mend.
var ErrNoTask = errors.New("only the runtime can signal it")

// Task is what StopContainer would do first: send Signal to the process PID.
type Task struct {
	// PID is in the runtime's PID namespace.
	PID    int
	Signal syscall.Signal
}

func inContainerd(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "containerd-namespace", containerdNamespace)
}

// Task asks containerd about a container that runs under runc or crun. With any
// other runtime, a stop may be more than a signal to one process.
func (c *Client) Task(ctx context.Context, id string) (Task, error) {
	ctx = inContainerd(ctx)
	record, err := containers.NewContainersClient(c.conn).Get(ctx, &containers.GetContainerRequest{ID: id})
	if code := status.Code(err); code == codes.Unimplemented || code == codes.NotFound {
		return Task{}, fmt.Errorf("%w: it is not known to a containerd", ErrNoTask)
	} else if err != nil {
		return Task{}, fmt.Errorf("get container: %w", err)
	}
	stop, err := stopSignal(record.GetContainer())
	if err := cmp.Or(checkRunc(record.GetContainer().GetRuntime()), err); err != nil {
		return Task{}, fmt.Errorf("%w: %w", ErrNoTask, err)
	}
	task, err := tasks.NewTasksClient(c.conn).Get(ctx, &tasks.GetRequest{ContainerID: id})
	if err != nil {
		return Task{}, fmt.Errorf("get task: %w", err)
	}
	return Task{int(task.GetProcess().GetPid()), stop}, nil
}

// checkRunc looks at the program too, since runc's shim can drive others.
func checkRunc(r *containers.Container_Runtime) error {
	var o options.Options
	if r.GetName() != "io.containerd.runc.v2" || proto.Unmarshal(r.GetOptions().GetValue(), &o) != nil {
		return fmt.Errorf("it runs under %s", r.GetName())
	}
	if program := path.Base(cmp.Or(o.GetBinaryName(), "runc")); !slices.Contains([]string{"runc", "crun"}, program) {
		return fmt.Errorf("it runs under %s", program)
	}
	return nil
}

// stopSignal reads the record that containerd's own stop goes by. An empty signal
// there is its word that neither the pod nor the image names one.
func stopSignal(c *containers.Container) (syscall.Signal, error) {
	var record struct {
		Version  string
		Metadata struct{ StopSignal *string }
	}
	err := json.Unmarshal(c.GetExtensions()["io.cri-containerd.container.metadata"].GetValue(), &record)
	if err != nil || record.Version != "v1" || record.Metadata.StopSignal == nil {
		return 0, errors.New("containerd does not say what its stop signal is")
	}
	return signal.ParseSignal(strings.TrimPrefix(cmp.Or(*record.Metadata.StopSignal, "SIGTERM"), "SIGNAL_"))
}

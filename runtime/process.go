package runtime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Process is a running container's main process.
type Process struct {
	// PID is in the runtime's PID namespace.
	PID int
	// Dir and Path are the working directory and the $PATH that an exec gets.
	Dir, Path string
	// StopSignal is as in "SIGQUIT", and empty if the runtime does not say.
	StopSignal string
}

// Process reads the details that containerd and CRI-O add to a verbose status.
func (c *Client) Process(ctx context.Context, containerID string) (Process, error) {
	resp, err := c.cri.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: containerID, Verbose: true})
	if err != nil {
		return Process{}, fmt.Errorf("get container status: %w", err)
	}
	var info struct {
		PID         int
		RuntimeType string
		RuntimeSpec struct {
			Process struct {
				Cwd string
				Env []string
			}
		}
	}
	if json.Unmarshal([]byte(resp.GetInfo()["info"]), &info) != nil || info.PID == 0 {
		return Process{}, errors.New("the runtime does not show a container's process")
	}
	// In a virtual machine or gVisor, the PID is that of the sandbox.
	if info.RuntimeType != "" && !strings.Contains(info.RuntimeType, ".runc.") {
		return Process{}, fmt.Errorf("%s hides a container's process", info.RuntimeType)
	}
	p := Process{PID: info.PID, Dir: info.RuntimeSpec.Process.Cwd}
	for _, variable := range info.RuntimeSpec.Process.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			p.Path = path
		}
	}
	if signal := resp.GetStatus().GetStopSignal(); signal != cri.Signal_SIGNAL_RUNTIME_DEFAULT {
		p.StopSignal = strings.TrimPrefix(signal.String(), "SIGNAL_")
	}
	return p, nil
}

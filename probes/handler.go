// Package probes runs probes and preStop hooks as the kubelet does, and keeps the
// readiness of each of a pod's addresses.
//
// It touches what a handler names: a command in its container, or an address.
package probes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Execer runs a command in a container. A timeout of 0 means none, and one that
// passes gives [context.DeadlineExceeded].
type Execer interface {
	Exec(ctx context.Context, containerID string, command []string, timeout time.Duration) (exitCode int32, output []byte, err error)
}

// Target is the container that a probe or hook is for.
type Target struct {
	Container   *corev1.Container
	ContainerID string
	// IP is where a handler without a host of its own connects.
	IP     string
	Execer Execer
}

// errNotRun marks a probe that could not be carried out. That is no failure: it
// says nothing about the container.
var errNotRun = errors.New("not carried out")

// PreStop runs a preStop hook, for as long as it takes or ctx allows.
func (t Target) PreStop(ctx context.Context, hook *corev1.LifecycleHandler) error {
	switch {
	case hook.Exec != nil:
		return t.exec(ctx, hook.Exec.Command, 0)
	case hook.HTTPGet != nil:
		return t.httpHook(ctx, hook.HTTPGet)
	case hook.Sleep != nil:
		select {
		case <-time.After(time.Duration(hook.Sleep.Seconds) * time.Second):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	default:
		return errors.New("the hook has no exec, httpGet or sleep action")
	}
}

// Probe runs p once, and returns nil if it succeeds.
func (t Target) Probe(ctx context.Context, p *corev1.Probe) error {
	timeout := time.Duration(max(1, p.TimeoutSeconds)) * time.Second
	if p.Exec != nil {
		command := expand(p.Exec.Command, t.Container.Env)
		err := t.exec(ctx, command, timeout)
		if errors.Is(err, errNotRun) && !slices.Equal(command, p.Exec.Command) {
			return fmt.Errorf("%w: the runtime's reason is withheld, as it may quote a variable's value", errNotRun)
		}
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch {
	case p.HTTPGet != nil:
		return t.httpProbe(ctx, p.HTTPGet)
	case p.TCPSocket != nil:
		return t.tcp(ctx, p.TCPSocket)
	case p.GRPC != nil:
		return t.grpc(ctx, p.GRPC)
	default:
		return fmt.Errorf("%w: the probe has no action", errNotRun)
	}
}

func (t Target) exec(ctx context.Context, command []string, timeout time.Duration) error {
	// The output stays out of the error: it is the pod's, and may be secret.
	switch code, _, err := t.Execer.Exec(ctx, t.ContainerID, command, timeout); {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("the command timed out")
	case err != nil:
		return fmt.Errorf("%w: %w", errNotRun, err)
	case code != 0:
		return fmt.Errorf("the command exited with %d", code)
	default:
		return nil
	}
}

// expand replaces $(NAME) by the literal value of that variable. "$$" escapes a
// dollar, and an unknown name stays as it is.
func expand(command []string, env []corev1.EnvVar) []string {
	pairs := []string{"$$", "$"}
	for _, v := range slices.Backward(env) { // the last definition wins
		pairs = append(pairs, "$("+v.Name+")", v.Value)
	}
	replacer := strings.NewReplacer(pairs...)
	expanded := make([]string, len(command))
	for i, arg := range command {
		expanded[i] = replacer.Replace(arg)
	}
	return expanded
}

func (t Target) tcp(ctx context.Context, action *corev1.TCPSocketAction) error {
	address, err := t.address(action.Host, action.Port)
	if err != nil {
		return err
	}
	conn, err := dial(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close() // the handshake was the test
	}
	return err
}

func (t Target) grpc(ctx context.Context, action *corev1.GRPCAction) error {
	address, err := t.address("", intstr.FromInt32(action.Port))
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUserAgent(probeAgent),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return dial(ctx, "tcp", address) }))
	if err != nil {
		return err
	}
	defer conn.Close()
	request := &health.HealthCheckRequest{}
	if action.Service != nil {
		request.Service = *action.Service
	}
	resp, err := health.NewHealthClient(conn).Check(ctx, request)
	if err == nil && resp.GetStatus() != health.HealthCheckResponse_SERVING {
		return fmt.Errorf("the service is %s", resp.GetStatus())
	}
	return err
}

// dial lingers for a second only, so that probes do not fill the node's
// connection tracking table.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(1) // the probe works without it
	}
	return conn, err
}

// address resolves a port's name within the target's own container.
func (t Target) address(host string, port intstr.IntOrString) (string, error) {
	if host == "" {
		host = t.IP
	}
	if host == "" {
		return "", fmt.Errorf("%w: the pod has no address", errNotRun)
	}
	number := port.IntValue()
	for _, p := range t.Container.Ports {
		if port.Type == intstr.String && p.Name == port.StrVal {
			number = int(p.ContainerPort)
		}
	}
	if number < 1 || number > 65535 {
		return "", fmt.Errorf("%w: the container has no port %q", errNotRun, port.String())
	}
	return net.JoinHostPort(host, strconv.Itoa(number)), nil
}

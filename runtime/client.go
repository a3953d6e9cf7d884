// Package runtime lists, watches and stops containers over the CRI socket.
//
// It touches that socket, where it also asks containerd's own services. It reads
// crictl's config to find it and, with CRI-O, /proc.
package runtime

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/stats"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// maxMessage is what containerd sends at most, and four times gRPC's default.
const maxMessage = 16 << 20

// Client talks to one container runtime, and reconnects when that restarts.
type Client struct {
	conn        *grpc.ClientConn
	cri         cri.RuntimeServiceClient
	pid         atomic.Int32
	connections counter
}

// counter counts a client's connections.
type counter struct{ atomic.Int64 }

func (c *counter) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	c.Add(1)
	return ctx
}

func (*counter) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }
func (*counter) HandleConn(context.Context, stats.ConnStats)                     {}
func (*counter) HandleRPC(context.Context, stats.RPCStats)                       {}

// Dial returns a client for the unix socket at endpoint, with or without
// "unix://". It connects on first use, by [DialUnix]. The options apply on top of its own.
func Dial(endpoint string, options ...grpc.DialOption) (*Client, error) {
	path := strings.TrimPrefix(endpoint, "unix://")
	if strings.Contains(path, "://") {
		return nil, fmt.Errorf("runtime endpoint %q: only unix sockets are supported", endpoint)
	}
	c := &Client{}
	// gRPC's own backoff grows to two minutes, which a shutdown does not have.
	retry := backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, MaxDelay: 500 * time.Millisecond}
	conn, err := grpc.NewClient("passthrough:///localhost", append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStatsHandler(&c.connections),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: 5 * time.Second}),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, pid, err := DialUnix(ctx, path)
			if err == nil {
				c.pid.Store(int32(pid))
			}
			return conn, err
		}),
	}, options...)...)
	if err != nil {
		return nil, fmt.Errorf("runtime endpoint %q: %w", endpoint, err)
	}
	c.conn, c.cri = conn, cri.NewRuntimeServiceClient(conn)
	return c, nil
}

// Close ends the connection, and with it every call under way.
func (c *Client) Close() error { return c.conn.Close() }

// PID is the runtime's process, or 0 before the first call and where that
// process is outside the caller's PID namespace.
func (c *Client) PID() int { return int(c.pid.Load()) }

// Version returns the runtime's name and version.
func (c *Client) Version(ctx context.Context) (name, version string, err error) {
	v, err := c.cri.Version(ctx, &cri.VersionRequest{})
	if err != nil {
		return "", "", fmt.Errorf("reach the container runtime: %w", err)
	}
	return v.GetRuntimeName(), v.GetRuntimeVersion(), nil
}

// Await returns once the runtime answers, so that [Client.PID] is that of its present process.
func (c *Client) Await(ctx context.Context) error {
	return again(ctx, func() error {
		_, err := c.cri.Version(ctx, &cri.VersionRequest{}, grpc.WaitForReady(true))
		return err
	})
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

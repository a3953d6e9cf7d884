//go:build linux

package rig

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Dialer returns a function that connects to an IP address from inside the
// network of the node's current boot, and from nowhere else.
func (n *Node) Dialer() DialFunc {
	if n.vm != nil {
		return n.vm.client.dialInside
	}
	return dialFrom(n.netNamespace())
}

// Listen takes a TCP address inside the node, until the test ends.
func (n *Node) Listen(address string) net.Listener {
	listener, err := within(n.netNamespace(), func() (net.Listener, error) { return net.Listen("tcp", address) })
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Serve answers HTTP at an address inside the node, until the test ends.
func (n *Node) Serve(address string, handler http.Handler) {
	server := &httptest.Server{Listener: n.Listen(address), Config: &http.Server{Handler: handler}}
	server.Start()
	n.t.Cleanup(server.Close)
}

func (n *Node) netNamespace() *os.File {
	inside, err := os.Open(n.proc + "/ns/net")
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _ = inside.Close() })
	return inside
}

// DialFunc is the type of [net.Dialer.DialContext].
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func dialFrom(inside *os.File) DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		return within(inside, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
	}
}

// within opens a socket in a network namespace.
func within[Socket any](inside *os.File, open func() (Socket, error)) (none Socket, _ error) {
	runtime.LockOSThread()
	outside, err := os.Open("/proc/thread-self/ns/net")
	if err == nil {
		defer outside.Close()
		err = unix.Setns(int(inside.Fd()), unix.CLONE_NEWNET)
	}
	if err != nil {
		runtime.UnlockOSThread()
		return none, err
	}
	socket, err := open()
	if back := unix.Setns(int(outside.Fd()), unix.CLONE_NEWNET); back != nil {
		return none, errors.Join(err, back) // the thread stays locked, and ends with its goroutine
	}
	runtime.UnlockOSThread()
	return socket, err
}

// Package web serves HTTP for the agent and the controller, within bounds.
//
// It touches only the listener that it is given.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

// The bounds are far above what probes, scrapers and an API server need. They keep
// clients from using up the memory and descriptors that a shutdown will want.
const (
	maxConnections = 512
	maxHeader      = 64 << 10
	maxBody        = 8 << 20
	// stallTimeout is how long a client has to send a request, and to take each
	// part of the answer.
	stallTimeout = 10 * time.Second
)

// Serve returns nil once ctx has ended, which ends streams too. config may be nil.
func Serve(ctx context.Context, l net.Listener, config *tls.Config, handler http.Handler) error {
	l = impatientListener{netutil.LimitListener(l, maxConnections)}
	if config != nil {
		l = tls.NewListener(l, config)
	}
	server := &http.Server{
		Handler: http.MaxBytesHandler(handler, maxBody), MaxHeaderBytes: maxHeader,
		ReadHeaderTimeout: stallTimeout, ReadTimeout: stallTimeout, IdleTimeout: stallTimeout,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// impatientListener times each write, where the server's own timeout would end a
// stream that is merely long.
type impatientListener struct{ net.Listener }

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return impatientConn{conn}, err
}

type impatientConn struct{ net.Conn }

func (c impatientConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// Limit answers 429 while next is serving that many requests.
func Limit(most int, next http.HandlerFunc) http.HandlerFunc {
	serving := make(chan struct{}, most)
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case serving <- struct{}{}:
			defer func() { <-serving }()
			next(w, r)
		default:
			http.Error(w, fmt.Sprintf("this route serves %d requests at a time", most), http.StatusTooManyRequests)
		}
	}
}

// Check answers a health check with 200, or with 503 and a reason.
func Check(ok func() bool, otherwise string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !ok() {
			http.Error(w, otherwise, http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n")) // the client may have gone
	}
}

// Package kube is the connection to the API server: the credentials, what to make of a
// server that keeps silent, and the few calls on a pod that several parts make. Each part
// makes its other calls itself, through [Client.Call].
//
// It touches the API server, reads kubeconfig files, and runs the credential plugin
// that one names.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
)

const (
	// callTimeout is the longest that one call may hold a shutdown up.
	callTimeout = 3 * time.Second
	// evictionTimeout outlasts the 30 s that the API server gives an admission webhook.
	evictionTimeout = 35 * time.Second
	// backOff is how long calls fail at once after the server kept silent.
	backOff = 10 * time.Second
)

// ErrUnreachable matches every error that is not the API server's own answer.
var ErrUnreachable = errors.New("no API server")

// ErrSlow matches, besides ErrUnreachable, when the API server did not answer in
// time. Unlike a refused connection, that does not show that the server is down.
var ErrSlow = errors.New("it does not answer in time")

var errSilent = fmt.Errorf("%w: %w", ErrUnreachable, ErrSlow)

// Client acts for one node. It connects on first use, and again if its identity
// changes: at boot the node's name and credentials are known only with the kubelet.
type Client struct {
	identity func() kubelet.Identity

	mu          sync.Mutex
	connection  *connection
	lastAnswer  time.Time
	silentUntil time.Time
}

type connection struct {
	API
	identity kubelet.Identity
	plugin   *plugin
}

// New returns a client. Without a kubeconfig it uses a pod's service account.
func New(identity func() kubelet.Identity) *Client { return &Client{identity: identity} }

// Offline returns a client that reaches no server.
func Offline() *Client { return &Client{} }

// NodeName is the node's, as far as that is known yet.
func (c *Client) NodeName() string { return c.identity().NodeName }

func (c *Client) connect() (*connection, error) {
	if c.identity == nil {
		return nil, ErrUnreachable
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	identity := c.identity()
	if c.connection != nil && c.connection.identity == identity {
		return c.connection, nil
	}
	config, err := RESTConfig(identity)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	plugin, err := pluginOf(config)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return listener{c, next} })
	s, err := newAPI(config, identity.NodeName)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	c.connection = &connection{s, identity, plugin}
	return c.connection, nil
}

// listener notes each answer, also one that client-go goes on to retry by itself.
type listener struct {
	*Client
	next http.RoundTripper
}

func (l listener) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := l.next.RoundTrip(r)
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.lastAnswer, l.silentUntil = time.Now(), time.Time{}
	}
	return response, err
}

// IsPassing reports whether err is an answer that a busy API server gives for a while.
func IsPassing(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err)
}

// UnlessGone returns nil for an error that says that there is no such object.
func UnlessGone(err error) error { return client.IgnoreNotFound(err) }

// Retry repeats a call that is safe to repeat while the server refuses it for the
// moment only. It begins no attempt after a second.
func (c *Client) Retry(ctx context.Context, f func(context.Context, API) error) error {
	began := time.Now()
	for pause := 25 * time.Millisecond; ; pause *= 2 {
		err := c.Call(ctx, f)
		if !IsPassing(err) || time.Since(began)+pause > time.Second || !clock.Sleep(ctx, pause) {
			return err
		}
	}
}

// Call gives f a few seconds. It fails at once if the server has just kept silent: a
// shutdown cannot afford to wait for that again at every step.
func (c *Client) Call(ctx context.Context, f func(context.Context, API) error) error {
	return c.callWithin(ctx, callTimeout, f)
}

// Probe is Call, but asks a server that has kept silent too, and so finds out when it is back.
func (c *Client) Probe(ctx context.Context, f func(context.Context, API) error) error {
	return c.attempt(ctx, callTimeout, f)
}

// Unbounded returns the API for a call that is meant to last, such as a watch.
func (c *Client) Unbounded() (API, error) {
	a, err := c.connect()
	if err != nil {
		return API{}, err
	}
	return a.API, nil
}

func (c *Client) callWithin(ctx context.Context, limit time.Duration, f func(context.Context, API) error) error {
	c.mu.Lock()
	silent := time.Now().Before(c.silentUntil)
	c.mu.Unlock()
	if silent {
		return errSilent
	}
	return c.attempt(ctx, limit, f)
}

func (c *Client) attempt(ctx context.Context, limit time.Duration, f func(context.Context, API) error) error {
	a, err := c.connect()
	if err == nil {
		err = a.plugin.await(ctx)
	}
	if err != nil {
		return err
	}
	callCtx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() { c.watchCall(callCtx, a, limit); cancel(errSilent) })
	err = f(callCtx, a.API)
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered || err == nil {
		return err
	}
	if timeout, ok := errors.AsType[net.Error](err); (ok && timeout.Timeout()) || errors.Is(context.Cause(callCtx), errSilent) || errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return errSilent
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, RootCause(err))
}

// watchCall returns when a call's time is up, or the server has kept silent for callTimeout.
// One call that hangs says nothing of the server, since an admission webhook can hold it up.
// So the server is also asked for something that it only has to read.
func (c *Client) watchCall(ctx context.Context, a *connection, limit time.Duration) {
	for end := time.Now().Add(limit); time.Now().Before(end); {
		began := time.Now()
		window, cancel := context.WithTimeout(ctx, callTimeout)
		if clock.Sleep(window, callTimeout/2) && !c.answeredSince(began) {
			_, _ = a.Core.Services(metav1.NamespaceDefault).Get(window, "kubernetes", metav1.GetOptions{}) // even a refusal is an answer
		}
		<-window.Done()
		if cancel(); ctx.Err() != nil {
			return
		} else if !c.answeredSince(began) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.silentUntil = time.Now().Add(backOff)
			return
		}
	}
}

func (c *Client) answeredSince(t time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.lastAnswer.Before(t)
}

// RootCause leaves out the URL and the other wrappings of a failed request.
func RootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

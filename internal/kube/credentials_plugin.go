package kube

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/winddown-dev/winddown/internal/clock"
)

// pluginTimeout is how long one run of a credential plugin may hold callers up.
const pluginTimeout = 20 * time.Second

// plugin gets credentials from a kubeconfig's exec plugin ahead of a call. client-go
// would run the plugin within the call, where a slow one uses up the call's time and
// passes for a silent server, and where no deadline ends the wait for a hung one.
type plugin struct {
	// fetch returns at once while client-go has credentials that are still valid.
	fetch func() error

	mu  sync.Mutex
	run *pluginRun
}

type pluginRun struct {
	deadline time.Time
	done     chan struct{}
	err      error
}

// pluginOf returns nil if config has no plugin. client-go shares the credentials
// among all connections with the same plugin.
func pluginOf(config *rest.Config) (*plugin, error) {
	if config.ExecProvider == nil {
		return nil, nil //nolint:nilnil // a nil plugin has nothing to wait for
	}
	transport, err := config.TransportConfig()
	if err != nil || transport.WrapTransport == nil { // a token or a certificate wins over the plugin
		return nil, err
	}
	authenticate := transport.WrapTransport(nowhere{})
	return &plugin{fetch: func() error {
		response, err := authenticate.RoundTrip(&http.Request{Header: http.Header{}})
		if err != nil {
			return err
		}
		return response.Body.Close()
	}}, nil
}

// nowhere answers a request without sending it.
type nowhere struct{}

func (nowhere) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func awaitPlugin(ctx context.Context, config *rest.Config) error {
	p, err := pluginOf(config)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return p.await(ctx)
}

// await returns once there are credentials. Callers share a run and its deadline, so a
// hung plugin holds a shutdown up only once.
func (p *plugin) await(ctx context.Context) error {
	if p == nil {
		return nil
	}
	run := p.join()
	ctx, cancel := context.WithDeadline(ctx, run.deadline)
	defer cancel()
	select {
	case <-run.done:
		if run.err != nil {
			return fmt.Errorf("%w: %w", ErrUnreachable, run.err)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: %w: the credential plugin is still running", ErrUnreachable, ErrSlow)
	}
}

func (p *plugin) join() *pluginRun {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.run == nil || clock.Closed(p.run.done) {
		run := &pluginRun{deadline: time.Now().Add(pluginTimeout), done: make(chan struct{})}
		p.run = run
		go func() { // nothing waits for this, as client-go cannot end a plugin
			defer close(run.done)
			run.err = p.fetch()
		}()
	}
	return p.run
}

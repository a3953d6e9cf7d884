package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/doctor"
	"github.com/winddown-dev/winddown/probes"
	"github.com/winddown-dev/winddown/runtime"
)

// ErrUnreachable matches the errors of an agent that is not there, or that went
// away in the middle of an answer.
var ErrUnreachable = errors.New("cannot reach the agent")

// Client talks to an agent: it reads over TCP, and acts over the control socket.
type Client struct {
	Listen, RunDir string
}

// Addresses calls each with the address table, and with watch on every change.
func (c Client) Addresses(ctx context.Context, watch bool, each func(probes.Addresses) error) error {
	return follow(ctx, c, "/v1/addresses", watch, each)
}

// Status is like Addresses.
func (c Client) Status(ctx context.Context, watch bool, each func(Status) error) error {
	return follow(ctx, c, "/v1/status", watch, each)
}

func follow[T any](ctx context.Context, c Client, path string, watch bool, each func(T) error) error {
	body, err := c.get(ctx, fmt.Sprintf("%s?watch=%t", path, watch))
	if err = stream(body, err, each); err == nil && watch {
		return fmt.Errorf("%w: it has stopped", ErrUnreachable)
	}
	return err
}

// StopAll calls each with every report of the shutdown, or with its plan.
// Ending ctx does not end the shutdown.
func (c Client) StopAll(ctx context.Context, request StopAll, each func(api.Document) error) error {
	body, err := post(ctx, c, "/stop-all", request)
	return stream(body, err, each)
}

// SystemStop returns once the pods are stopped for the system's shutdown.
func (c Client) SystemStop(ctx context.Context) (api.Document, error) {
	return last[api.Document](post(ctx, c, "/system-stop", struct{}{}))
}

// Resume undoes StopAll, and is false if there was nothing to undo.
func (c Client) Resume(ctx context.Context) (bool, error) {
	return last[bool](post(ctx, c, "/resume", struct{}{}))
}

// Describe asks the agent about itself.
func (c Client) Describe(ctx context.Context) (doctor.Agent, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return last[doctor.Agent](post(ctx, c, "/describe", struct{}{}))
}

// MarkStopping has pods shown as terminating until the result is closed.
func (c Client) MarkStopping(ctx context.Context, uids []string) (io.Closer, error) {
	return post(ctx, c, "/stopping", uids)
}

func (c Client) get(ctx context.Context, path string) (io.ReadCloser, error) {
	return call(ctx, "tcp", c.Listen, http.MethodGet, path, nil)
}

func post[T any](ctx context.Context, c Client, path string, request T) (io.ReadCloser, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return call(ctx, "unix", socketIn(c.RunDir), http.MethodPost, path, body)
}

func call(ctx context.Context, network, address, method, path string, body []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if network != "unix" {
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		conn, _, err := runtime.DialUnix(ctx, address)
		return conn, err
	}}
	resp, err := (&http.Client{Transport: transport}).Do(req)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, wrapper.Err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	reason, _ := readBody(resp.Body) // what there is of it will do
	return nil, errors.New(strings.TrimSpace(string(reason)))
}

func readBody(body io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(body, 1<<20)) }

func stream[T any](body io.ReadCloser, err error, each func(T) error) error {
	if err != nil {
		return err
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var v T
		if err := decoder.Decode(&v); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		if err := each(v); err != nil {
			return err
		}
	}
}

func last[T any](body io.ReadCloser, err error) (result T, _ error) {
	err = stream(body, err, func(v T) error {
		result = v
		return nil
	})
	return result, err
}

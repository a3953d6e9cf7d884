// Package cloud asks a cloud's metadata service when this machine will be taken away.
//
// It touches only that service, which it reads and, on Azure, tells that the machine is ready.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// metadataService is where all three clouds answer.
	metadataService = "http://169.254.169.254"
	requestTimeout  = 5 * time.Second
	longestAnswer   = 1 << 20
)

// Notices is one cloud's. It is not for concurrent use.
type Notices interface {
	// Deadline is zero if there is no notice, and stays the same for one notice.
	Deadline(ctx context.Context) (time.Time, error)
}

// Approver is a cloud that waits its notice out unless it is told that the machine is ready.
type Approver interface {
	// MayApprove reports whether the last notice concerns no other machine.
	MayApprove() bool
	Approve(ctx context.Context) error
}

// New returns the notices of "aws", "gcp" or "azure". address, if set, replaces the cloud's.
// period is how long a notice lasts that does not say so itself.
func New(name, address string, period time.Duration) (Notices, error) {
	base, err := url.Parse(cmp.Or(address, metadataService))
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport:     rerouted{base, &http.Transport{}}, // which uses no proxy
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	switch name {
	case "aws":
		return &aws{client: client}, nil
	case "gcp":
		return newGCP(client, period), nil
	case "azure":
		return &azure{client: client}, nil
	default:
		return nil, fmt.Errorf("unknown cloud %q", name)
	}
}

// rerouted sends each request to base, whatever host a cloud's library has put into it.
type rerouted struct {
	base *url.URL
	next http.RoundTripper
}

func (t rerouted) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host, r.Host = t.base.Scheme, t.base.Host, ""
	r.URL.Path = strings.TrimSuffix(t.base.Path, "/") + r.URL.Path
	return t.next.RoundTrip(r)
}

var errNotFound = errors.New("404 Not Found")

// fetch returns the body of a 200.
func fetch(ctx context.Context, client *http.Client, method, target, header, value string) ([]byte, error) {
	return send(ctx, client, method, target, header, value, nil)
}

func send(ctx context.Context, client *http.Client, method, target, header, value string, body io.Reader) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, metadataService+target, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set(header, value)
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, target, errors.Unwrap(err))
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return io.ReadAll(io.LimitReader(response.Body, longestAnswer))
	case http.StatusNotFound:
		return nil, fmt.Errorf("%s %s: %w", method, target, errNotFound)
	default:
		return nil, fmt.Errorf("%s %s: %s", method, target, response.Status)
	}
}

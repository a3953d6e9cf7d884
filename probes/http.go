package probes

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Applications filter their logs, and meshes exempt requests, by these prefixes.
const (
	probeAgent = "kube-probe/winddown"
	hookAgent  = "kube-lifecycle/winddown"
)

const (
	maxBody      = 10 << 10
	maxRedirects = 10
)

var client = &http.Client{
	Transport: &http.Transport{
		DialContext:        dial,
		TLSClientConfig:    &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // as the kubelet: no certificate names a pod's IP
		DisableKeepAlives:  true,
		DisableCompression: true,
		ForceAttemptHTTP2:  true,
	},
	CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if next.URL.Hostname() != via[0].URL.Hostname() {
			return http.ErrUseLastResponse
		}
		if len(via) >= maxRedirects {
			return fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		return nil
	},
}

func (t Target) httpProbe(ctx context.Context, action *corev1.HTTPGetAction) error {
	req, err := t.request(ctx, action, probeAgent)
	if err != nil {
		return err
	}
	resp, err := do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, io.LimitReader(resp.Body, maxBody)); err != nil {
		return fmt.Errorf("%w: %w", errNotRun, err)
	}
	if resp.StatusCode < http.StatusOK || resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("HTTP status %d", resp.StatusCode)
	}
	return nil
}

// httpHook ignores the status code, as the kubelet does.
func (t Target) httpHook(ctx context.Context, action *corev1.HTTPGetAction) error {
	req, err := t.request(ctx, action, hookAgent)
	if err != nil {
		return err
	}
	resp, err := do(req)
	if errors.Is(err, http.ErrSchemeMismatch) {
		req = req.Clone(ctx)
		req.URL.Scheme = "http"
		req.Header.Del("Authorization")
		resp, err = do(req)
	}
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(resp.Body, maxBody)) // the hook has been delivered
	return nil
}

// do keeps the URL, whose query may hold a token, out of the error.
func do(req *http.Request) (*http.Response, error) {
	resp, err := client.Do(req)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapper.Err
	}
	return resp, err
}

func (t Target) request(ctx context.Context, action *corev1.HTTPGetAction, agent string) (*http.Request, error) {
	address, err := t.address(action.Host, action.Port)
	if err != nil {
		return nil, err
	}
	// Only the path and the query are the pod's to choose.
	u := &url.URL{Scheme: "http", Host: address, Path: action.Path}
	if given, err := url.Parse(action.Path); err == nil && given.Opaque == "" {
		u.Path, u.RawPath, u.RawQuery = given.Path, given.RawPath, given.RawQuery
	}
	if strings.EqualFold(string(action.Scheme), "https") {
		u.Scheme = "https"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotRun, err)
	}
	for _, h := range action.HTTPHeaders {
		req.Header.Add(h.Name, h.Value)
	}
	for name, value := range map[string]string{"User-Agent": agent, "Accept": "*/*"} {
		if _, set := req.Header[name]; !set {
			req.Header.Set(name, value)
		}
	}
	if req.Header.Get("Accept") == "" {
		req.Header.Del("Accept")
	}
	req.Host = req.Header.Get("Host")
	return req, nil
}

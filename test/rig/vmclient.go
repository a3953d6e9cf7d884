//go:build linux

package rig

import (
	"bufio"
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
)

// vmClient talks to vmguest.
type vmClient struct {
	address string
	dial    DialFunc
	timeout time.Duration
}

func (c vmClient) request(method, path string, query url.Values, body string) ([]byte, error) {
	target := url.URL{Scheme: "http", Host: c.address, Path: path, RawQuery: query.Encode()}
	req, err := http.NewRequest(method, target.String(), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	// A machine that is booting answers nothing, and TCP would wait ever longer to ask again.
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		return c.dial(ctx, network, address)
	}
	resp, err := newClient(dial, c.timeout).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: %s", method, path, data)
	}
	return data, err
}

func (c vmClient) read(path string) string {
	data, _ := c.request(http.MethodGet, path, nil, "")
	return string(data)
}

func (c vmClient) write(path, content string) error {
	_, err := c.request(http.MethodPut, path, nil, content)
	return err
}

func (c vmClient) run(command []string) (stdout, stderr string, exitCode int) {
	var outcome struct {
		Stdout, Stderr string
		ExitCode       int
	}
	data, err := c.request(http.MethodPost, "/", url.Values{"arg": command}, "")
	if err == nil {
		err = json.Unmarshal(data, &outcome)
	}
	if err != nil {
		return "", err.Error(), -1
	}
	return outcome.Stdout, outcome.Stderr, outcome.ExitCode
}

// dialInside suits protocols in which the client speaks first, such as HTTP.
func (c vmClient) dialInside(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := c.dial(ctx, network, c.address)
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", address); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the body is the connection
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("connect to %s: %s", address, resp.Status)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

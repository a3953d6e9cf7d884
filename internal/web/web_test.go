package web

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/test/bufconn"
)

// serve calls test with a function that sends the start of a request.
func serve(t *testing.T, handler http.HandlerFunc, test func(t *testing.T, send func(string) net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		l := bufconn.Listen(1 << 10)
		var wg sync.WaitGroup
		defer wg.Wait()
		defer cancel()
		wg.Go(func() { assert.NoError(t, Serve(ctx, l, nil, handler)) })
		test(t, func(request string) net.Conn {
			conn, err := l.Dial()
			require.NoError(t, err)
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			wg.Go(func() { fmt.Fprint(conn, request) })
			return conn
		})
	})
}

const get = "GET / HTTP/1.1\r\nHost: node\r\n\r\n"

func statusOf(t *testing.T, conn net.Conn) int {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // closing would read a stream to its end
	require.NoError(t, err)
	return response.StatusCode
}

func stream(w http.ResponseWriter, r *http.Request) {
	for r.Context().Err() == nil && http.NewResponseController(w).Flush() == nil {
		fmt.Fprint(w, strings.Repeat("x", 500))
		select {
		case <-time.After(time.Second):
		case <-r.Context().Done():
		}
	}
}

func TestAStalledWatcherLosesItsPlaceAndASlowOneKeepsIt(t *testing.T) {
	var limited http.HandlerFunc
	serve(t, func(w http.ResponseWriter, r *http.Request) { limited(w, r) }, func(t *testing.T, send func(string) net.Conn) {
		limited = Limit(1, stream)
		require.Equal(t, http.StatusOK, statusOf(t, send(get)))
		assert.Equal(t, http.StatusTooManyRequests, statusOf(t, send(get)))
		time.Sleep(2 * stallTimeout)
		reader := send(get)
		require.Equal(t, http.StatusOK, statusOf(t, reader))
		_, err := io.CopyN(io.Discard, reader, 100*500)
		assert.NoError(t, err, "after 100 s")
	})
}

func TestRequestsAreBounded(t *testing.T) {
	serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
	}, func(t *testing.T, send func(string) net.Conn) {
		post := func(declared, sent int) int {
			return statusOf(t, send(fmt.Sprintf("POST / HTTP/1.1\r\nHost: node\r\nContent-Length: %d\r\n\r\n%s", declared, strings.Repeat("x", sent))))
		}
		assert.Equal(t, http.StatusOK, post(maxBody, maxBody))
		assert.Equal(t, http.StatusBadRequest, post(maxBody+1, maxBody+1))
		assert.Equal(t, http.StatusBadRequest, post(2, 1), "a body that never ends")
		assert.Equal(t, http.StatusRequestHeaderFieldsTooLarge, statusOf(t, send("GET / HTTP/1.1\r\nLong: "+strings.Repeat("x", 2*maxHeader))))
		_, err := io.ReadAll(send("GET / HTTP/1.1\r\n"))
		assert.NoError(t, err, "a header that never ends is hung up on")
		time.Sleep(time.Second) // the server lingers over what it has refused
	})
}

package cloud

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The replies in this file have the form that each cloud documents. They come from loopback.

// service answers 401 unless a request has the header that its route asks for.
type service struct {
	*http.ServeMux
	reply atomic.Value
}

func serve(t *testing.T, cloud string) (*service, Notices) {
	s := &service{ServeMux: http.NewServeMux()}
	s.reply.Store("")
	server := httptest.NewServer(http.StripPrefix("/below", s))
	t.Cleanup(server.Close)
	notices, err := New(cloud, server.URL+"/below/", 2*time.Minute)
	require.NoError(t, err)
	return s, notices
}

func (s *service) route(pattern, header string, value, body func() string) {
	s.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get(header) != value():
			w.WriteHeader(http.StatusUnauthorized)
		case body() == "":
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprint(w, body())
		}
	})
}

func (s *service) current() string { return s.reply.Load().(string) }

func always(text string) func() string { return func() string { return text } }

func (s *service) expect(t *testing.T, notices Notices, want map[string]string) {
	for reply, deadline := range want {
		s.reply.Store(reply)
		got, err := notices.Deadline(t.Context())
		require.NoError(t, err, reply)
		if deadline == "" {
			assert.Zero(t, got, reply)
		} else {
			assert.Equal(t, deadline, got.UTC().Format(time.RFC3339), reply)
		}
	}
	s.reply.Store("<html>")
	_, err := notices.Deadline(t.Context())
	assert.Error(t, err)
}

func TestAWS(t *testing.T) {
	s, notices := serve(t, "aws")
	var generation atomic.Int32
	token := func() string { return fmt.Sprint("token-", generation.Load()) }
	s.route("PUT /latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds", always("21600"), token)
	s.route("GET /latest/meta-data/spot/instance-action", "X-aws-ec2-metadata-token", token, s.current)
	s.expect(t, notices, map[string]string{
		"": "",
		`{"action": "terminate", "time": "2027-09-18T08:22:00Z"}`: "2027-09-18T08:22:00Z",
		`{"action": "stop", "time": "2027-09-18T08:23:00Z"}`:      "2027-09-18T08:23:00Z",
		`{"action": "hibernate", "time": "2027-09-18T08:22:00Z"}`: "",
	})

	s.reply.Store("")
	generation.Add(1)
	_, err := notices.Deadline(t.Context())
	assert.ErrorContains(t, err, "401")
	_, err = notices.Deadline(t.Context())
	assert.NoError(t, err, "an expired token is replaced")
}

func TestAzure(t *testing.T) {
	s, notices := serve(t, "azure")
	s.route("GET /metadata/instance/compute/name", "Metadata", always("true"), always("pool_3"))
	s.route("GET /metadata/scheduledevents", "Metadata", always("true"), s.current)
	event := func(kind, status, machine, clock string) string {
		return fmt.Sprintf(`{"EventId": "1", "EventType": %q, "ResourceType": "VirtualMachine", "Resources": [%q], "EventStatus": %q,
			"NotBefore": "Mon, 12 Apr 2027 %s GMT", "EventSource": "Platform", "DurationInSeconds": -1}`, kind, machine, status, clock)
	}
	document := func(events string) string { return `{"DocumentIncarnation": 2, "Events": [` + events + `]}` }
	s.expect(t, notices, map[string]string{
		document(""): "",
		document(event("Preempt", "Scheduled", "pool_3", "22:26:58")):                                                             "2027-04-12T22:26:58Z",
		document(event("Terminate", "Scheduled", "pool_30", "22:26:58")):                                                          "",
		document(event("Freeze", "Scheduled", "pool_3", "22:26:58")):                                                              "",
		document(event("Reboot", "Started", "pool_3", "")):                                                                        "",
		document(event("Reboot", "Scheduled", "pool_3", "22:40:00") + "," + event("Redeploy", "Scheduled", "pool_3", "22:30:00")): "2027-04-12T22:30:00Z",
	})
}

func TestAzureApprovesOnlyAnEventOfThisMachineAlone(t *testing.T) {
	s, notices := serve(t, "azure")
	s.route("GET /metadata/instance/compute/name", "Metadata", always("true"), always("pool_3"))
	s.route("GET /metadata/scheduledevents", "Metadata", always("true"), s.current)
	approvals := make(chan []byte, 1)
	s.HandleFunc("POST /metadata/scheduledevents", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		approvals <- body
	})
	mayApprove := func(machines string) bool {
		s.reply.Store(`{"Events": [{"EventId": "e1", "EventType": "Reboot", "EventStatus": "Scheduled", "NotBefore": "Mon, 12 Apr 2027 22:26:58 GMT", "Resources": [` + machines + `]}]}`)
		_, err := notices.Deadline(t.Context())
		require.NoError(t, err)
		return notices.(Approver).MayApprove()
	}
	assert.False(t, mayApprove(`"pool_3", "pool_4"`))
	assert.False(t, mayApprove(`"pool_4"`))
	require.True(t, mayApprove(`"pool_3"`))
	require.NoError(t, notices.(Approver).Approve(t.Context()))
	assert.JSONEq(t, `{"StartRequests": [{"EventId": "e1"}]}`, string(<-approvals))
}

func TestGCP(t *testing.T) {
	s, notices := serve(t, "gcp")
	s.route("GET /computeMetadata/v1/instance/preempted", "Metadata-Flavor", always("Google"), s.current)
	ask := func(reply string) time.Time {
		s.reply.Store(reply)
		deadline, err := notices.Deadline(t.Context())
		require.NoError(t, err)
		return deadline
	}
	assert.Zero(t, ask("FALSE"))
	before, deadline := time.Now(), ask("TRUE")
	assert.WithinRange(t, deadline, before.Add(119*time.Second), time.Now().Add(119*time.Second))
	assert.Equal(t, deadline, ask("TRUE"), "one notice has one deadline")
}

func TestARedirectIsNotFollowed(t *testing.T) {
	s, notices := serve(t, "aws")
	s.Handle("PUT /latest/api/token", http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect))
	_, err := notices.Deadline(t.Context())
	assert.EqualError(t, err, "PUT /latest/api/token: 307 Temporary Redirect")
}

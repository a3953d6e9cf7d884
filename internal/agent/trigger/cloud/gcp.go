package cloud

import (
	"context"
	"net/http"
	"time"

	"cloud.google.com/go/compute/metadata"
)

// gcp reads whether a Spot VM has been preempted. The answer has no time in it.
type gcp struct {
	client   *metadata.Client
	period   time.Duration
	deadline time.Time
}

func newGCP(client *http.Client, period time.Duration) *gcp {
	return &gcp{client: metadata.NewClient(client), period: period}
}

func (g *gcp) Deadline(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	switch preempted, err := g.client.GetWithContext(ctx, "instance/preempted"); {
	case err != nil:
		return time.Time{}, err
	case preempted != "TRUE":
		g.deadline = time.Time{}
	case g.deadline.IsZero():
		g.deadline = time.Now().Add(g.period - time.Second) // the news may be a second old
	}
	return g.deadline, nil
}

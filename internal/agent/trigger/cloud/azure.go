package cloud

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// azureFirstAnswer is how long the request may take that turns scheduled events on.
const azureFirstAnswer = 2*time.Minute + requestTimeout

// azure reads scheduled events, for which its SDK has no client.
type azure struct {
	client *http.Client
	// name is this machine's. The events are those of its whole placement group.
	name     string
	answered bool
	// first is the event that the last deadline was of.
	first azureEvent
}

const azureEvents = "/metadata/scheduledevents?api-version=2020-07-01"

type azureEvent struct {
	EventID, EventType, EventStatus, NotBefore string
	Resources                                  []string
}

// stops is false for a Freeze, which pauses the machine for a few seconds and loses nothing.
func (e azureEvent) stops(machine string) bool {
	return e.EventStatus == "Scheduled" && slices.Contains([]string{"Preempt", "Terminate", "Reboot", "Redeploy"}, e.EventType) &&
		slices.ContainsFunc(e.Resources, func(name string) bool { return strings.EqualFold(name, machine) })
}

func (a *azure) Deadline(ctx context.Context) (first time.Time, _ error) {
	events, err := a.events(ctx)
	a.first = azureEvent{}
	for _, e := range events {
		if !e.stops(a.name) {
			continue
		}
		at, err := time.Parse(time.RFC1123, e.NotBefore)
		if err != nil {
			return time.Time{}, fmt.Errorf("read the time of a scheduled event: %w", err)
		} else if first.IsZero() || at.Before(first) {
			first, a.first = at, e
		}
	}
	return first, err
}

// MayApprove leaves an event of several machines alone, since one approval starts it for all.
func (a *azure) MayApprove() bool { return len(a.first.Resources) == 1 }

func (a *azure) Approve(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := json.Marshal(map[string][]map[string]string{"StartRequests": {{"EventId": a.first.EventID}}})
	if err == nil {
		_, err = send(ctx, a.client, http.MethodPost, azureEvents, "Metadata", "true", bytes.NewReader(body))
	}
	return err
}

func (a *azure) events(ctx context.Context) ([]azureEvent, error) {
	timeout := azureFirstAnswer
	if a.answered {
		timeout = requestTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if a.name == "" {
		name, err := fetch(ctx, a.client, http.MethodGet, "/metadata/instance/compute/name?api-version=2021-02-01&format=text", "Metadata", "true")
		if err != nil {
			return nil, err
		}
		a.name = string(name)
	}
	body, err := fetch(ctx, a.client, http.MethodGet, azureEvents, "Metadata", "true")
	if err != nil {
		return nil, err
	}
	a.answered = true
	var document struct{ Events []azureEvent }
	if err := json.Unmarshal(body, &document); err != nil {
		return nil, fmt.Errorf("read the scheduled events: %w", err)
	}
	return document.Events, nil
}

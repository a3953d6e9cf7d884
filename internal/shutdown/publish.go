package shutdown

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
)

const (
	// publishTimeout is short, since what a shutdown cannot publish is published after it.
	publishTimeout = time.Second
	// eventLifetime is the API server's default. An Event that is older might be written a second time.
	eventLifetime = time.Hour
	// harmInEvent is how much harm an Event spells out.
	harmInEvent = 4
)

// The reasons of the Events about containers.
const (
	killedReason     = "KilledAtDeadline"
	leftReason       = "LeftRunning"
	failedHookReason = "FailedPreStopHook"
)

// Publish puts an excerpt of a shutdown's report on the Node, and writes its Events. What
// was written before is not written again.
func Publish(ctx context.Context, cluster NodeAPI, doc api.Document) error {
	var calls errgroup.Group
	calls.Go(func() error {
		return cluster.WriteReport(ctx, api.ExcerptOf(doc), func(present string) bool { return supersedes(present, doc.Summary()) })
	})
	if time.Since(doc.Shutdown.StartedAt.Add(doc.Seconds.Duration())) < eventLifetime {
		for _, event := range eventsOf(doc) {
			calls.Go(func() error { return cluster.WriteEvent(ctx, event) })
		}
	}
	return calls.Wait()
}

// supersedes reports whether the Node's excerpt is newer than ours. That happens when a
// write is overtaken, or the disk has lost a report. A start in the future shows only that
// the clock was set back.
func supersedes(present string, ours api.Summary) bool {
	theirs, err := api.ParseExcerpt(present)
	switch {
	case err != nil:
		return false
	case theirs.StartedAt.Equal(ours.StartedAt):
		return ours.Outcome == api.Unfinished && (theirs.Outcome != api.Unfinished || theirs.Seconds > ours.Seconds)
	default:
		return theirs.StartedAt.After(ours.StartedAt) && theirs.StartedAt.Before(time.Now())
	}
}

// publishInTime is Publish for a shutdown, which cannot wait.
func publishInTime(ctx context.Context, cluster NodeAPI, doc api.Document, log *zap.Logger) {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	if err := Publish(ctx, cluster, doc); err != nil {
		log.Warn("cannot publish the report yet", zap.Error(err))
	}
}

func eventsOf(doc api.Document) (events []kube.Event) {
	s, stopped := doc.Shutdown, 0
	add := func(e kube.Event, container string) {
		e.ID, e.At = fmt.Sprint(s.StartedAt.UnixNano(), e.Reason, e.Pod.UID, container), s.StartedAt.Add(doc.Seconds.Duration())
		events = append(events, e)
	}
	for _, p := range doc.Pods {
		if proven(p) {
			stopped++
		}
		for _, c := range p.Containers {
			if reason := mishapOf(s.Outcome, p, c); reason != "" {
				add(kube.Event{Pod: kube.Ref{Namespace: p.Namespace, Name: p.Name, UID: types.UID(p.UID)}, Warning: true, Reason: reason, Message: c.Name + ": " + c.Why}, c.Name)
			}
		}
	}
	if api.ResultOf(s.Steps, api.Receipt) != "" {
		add(kube.Event{
			Reason: "NodeShutdown", Warning: len(s.Harm) > 0 || s.Outcome == api.Partial,
			Message: fmt.Sprintf("winddown stopped %d of %d pod(s) in %s, and killed %d container(s).", stopped, len(doc.Pods), doc.Seconds, doc.Killed()),
		}, "")
	}
	if len(s.Harm) > 0 {
		sentences := []string{"The shutdown caused harm (" + api.JoinHarm(doc.KindsOfHarm()) + ")."}
		for _, h := range s.Harm[:min(len(s.Harm), harmInEvent)] {
			sentences = append(sentences, h.Message)
		}
		add(kube.Event{Reason: "ShutdownCausedHarm", Warning: true, Message: strings.Join(sentences, " ")}, "")
	}
	return events
}

// mishapOf returns the reason for an Event about c, if there is one.
func mishapOf(outcome api.Outcome, p api.Pod, c api.Container) string {
	switch harm := api.HarmTo(c, p, outcome); {
	case harm == api.HarmKilled:
		return killedReason
	case harm == api.HarmLeftRunning:
		return leftReason
	case c.HookFailed():
		return failedHookReason
	default:
		return ""
	}
}

package agent

import (
	"context"
	"os"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/nodespec"
)

const (
	// The sign of life is renewed half as often as an idle kubelet writes its Node, and outlasts one missed renewal.
	signRenewal, signLasts = 10 * time.Minute, 25 * time.Minute
	// signInterval is how soon a change is noticed, and farewellTime how long an agent that is stopping tries to say so.
	signInterval, farewellTime = 250 * time.Millisecond, time.Second
)

// signOfLife says on the Node whether the agent would carry a plain reboot out, and whether the node asks for one.
type signOfLife struct {
	// whyNot is empty if it would. It is not known before logind has been asked, or during a shutdown.
	whyNot         func() (why string, known bool)
	rebootRequired func() bool
	publish        func(context.Context, map[string]*string) error
}

func (c *coverage) signOfLife() signOfLife {
	return signOfLife{c.whyNotCovering, func() bool {
		return asksForReboot(c.host.Root, c.settings.RebootSentinel, c.host.Containers.Marks.Uptime())
	}, c.host.Publish}
}

// asksForReboot passes over a sentinel from before this boot, which a disk has kept.
func asksForReboot(root, sentinel string, uptime time.Duration) bool {
	path, _ := securejoin.SecureJoin(root, sentinel) // empty on failure, which is not found
	info, err := os.Stat(path)
	return sentinel != "" && err == nil && time.Since(info.ModTime()) <= uptime
}

func (c *coverage) whyNotCovering() (why string, known bool) {
	switch {
	case c.manager.Current() != nil:
		return "", false
	case c.logind == nil:
		return "its agent has no way to logind", true
	case c.logind.ObserveOnly():
		return "the kubelet keeps its own graceful node shutdown", true
	case c.logind.Held():
		return "", true
	default:
		return "its agent does not hold logind's lock", c.uncovered.Load() != nil
	}
}

// keep takes the sign away when ctx ends, unless the node is shutting down.
func (s signOfLife) keep(ctx context.Context) {
	var said nodespec.Agent
	for wait := time.Duration(0); clock.Sleep(ctx, wait); {
		why, known := s.whyNot()
		required := s.rebootRequired()
		if !known || (why == said.WhyNot && required == said.RebootRequired && time.Until(said.Until) > signLasts-signRenewal) {
			wait = signInterval
			continue
		}
		sign := nodespec.Agent{Until: time.Now().Add(signLasts).UTC().Truncate(time.Second), WhyNot: why, RebootRequired: required}
		if wait = min(max(2*wait, signInterval), 10*time.Second); s.publish(ctx, map[string]*string{api.AgentAnnotation: new(string(kube.Encode(sign)))}) == nil {
			said, wait = sign, signInterval
		}
	}
	if _, known := s.whyNot(); known && !said.Until.IsZero() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTime)
		defer cancel()
		_ = s.publish(ctx, map[string]*string{api.AgentAnnotation: nil}) // or else it lapses
	}
}

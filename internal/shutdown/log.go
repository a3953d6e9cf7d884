package shutdown

import (
	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// logEnd names each container that was killed or left running, and then sums up.
func logEnd(log *zap.Logger, doc api.Document) {
	for _, p := range doc.Pods {
		for _, c := range p.Containers {
			logMishap(log, doc.Shutdown.Outcome, p, c)
		}
	}
	level := zap.InfoLevel
	if len(doc.Shutdown.Harm) > 0 {
		level = zap.WarnLevel
	}
	log.Log(level, "the shutdown is over", zap.String("outcome", string(doc.Shutdown.Outcome)), zap.Stringer("took", doc.Seconds),
		zap.Int("killed", doc.Killed()), zap.Int("leftRunning", doc.LeftRunning()), zap.String("harm", api.JoinHarm(doc.KindsOfHarm())))
}

func logMishap(log *zap.Logger, outcome api.Outcome, p api.Pod, c api.Container) {
	fields := []zap.Field{zap.String("pod", p.Key()), zap.String("container", c.Name), zap.String("why", c.Why)}
	switch mishapOf(outcome, p, c) {
	case killedReason:
		log.Warn("a container was killed", fields...)
	case leftReason:
		log.Error("a container was left running", fields...)
	}
}

// logLateKill names a container that outlived the shutdown, if it was then killed.
func logLateKill(log *zap.Logger, doc api.Document, late journal.Container) {
	for _, p := range doc.Pods {
		for _, c := range p.Containers {
			if p.UID == late.Pod && c.Name == late.Name {
				logMishap(log, doc.Shutdown.Outcome, p, c)
			}
		}
	}
}

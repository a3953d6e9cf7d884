package shutdown

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/report"
)

// resultError is an error that has a step end otherwise than as failed.
type resultError struct {
	error
	result report.Result
}

func skipped(format string, args ...any) error {
	return resultError{fmt.Errorf(format, args...), report.Skipped}
}

// step records how a phase went, for a pod or, with no UID, for the node.
func (r *Run) step(uid string, phase report.Phase, err error, detail string) {
	s := report.Step{Phase: phase, At: report.SecondsOf(r.now()), Result: report.Done, Detail: detail}
	level := zap.InfoLevel
	if err != nil {
		s.Result, s.Detail, level = report.Failed, err.Error(), zap.WarnLevel
	}
	if e, ok := errors.AsType[resultError](err); ok {
		s.Result, level = e.result, zap.InfoLevel
	} else if errors.Is(err, kube.ErrUnreachable) {
		s.Result = report.Skipped
	}
	r.write(entry{Pod: uid, Step: &s})

	fields := []zap.Field{zap.String("result", string(s.Result)), zap.String("detail", s.Detail)}
	if uid != "" {
		fields = append(fields, zap.String("pod", r.ledger.pod(uid).Key()))
	}
	r.node.Log.Log(level, string(phase), fields...)
}

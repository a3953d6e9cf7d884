package journal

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

// Skipped returns the error of a step that was left out for a reason.
func Skipped(format string, args ...any) error {
	return resultError{fmt.Errorf(format, args...), report.Skipped}
}

// Waiting returns the error of a step that is under way.
func Waiting(what string) error { return resultError{errors.New(what), report.Waiting} }

// Unconfirmed returns the error of a step whose effect was not seen.
func Unconfirmed(reason error) error { return resultError{reason, report.Unconfirmed} }

// Step records and logs how a phase went, for a pod or, with no UID, for the node.
// detail counts only without an error.
func (j *Journal) Step(uid string, phase report.Phase, err error, detail string) {
	s := report.Step{Phase: phase, At: report.SecondsOf(j.Now()), Result: report.Done, Detail: detail}
	level := zap.InfoLevel
	if err != nil {
		s.Result, s.Detail, level = report.Failed, err.Error(), zap.WarnLevel
	}
	if e, ok := errors.AsType[resultError](err); ok {
		s.Result, level = e.result, zap.InfoLevel
	} else if errors.Is(err, kube.ErrUnreachable) {
		s.Result = report.Skipped
	}
	j.Write(StepTaken{uid, s})

	fields := []zap.Field{zap.String("result", string(s.Result)), zap.String("detail", s.Detail)}
	if uid != "" {
		fields = append(fields, zap.String("pod", j.Pod(uid).Key()))
	}
	j.log.Log(level, string(phase), fields...)
}

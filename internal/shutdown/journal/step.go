package journal

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
)

// resultError is an error that has a step end otherwise than as failed.
type resultError struct {
	error
	result api.Result
}

// Skipped returns the error of a step that was left out for a reason.
func Skipped(format string, args ...any) error {
	return resultError{fmt.Errorf(format, args...), api.Skipped}
}

// Waiting returns the error of a step that is under way.
func Waiting(what string) error { return resultError{errors.New(what), api.Waiting} }

// Unconfirmed returns the error of a step whose effect was not seen.
func Unconfirmed(reason error) error { return resultError{reason, api.Unconfirmed} }

// Step records and logs how a phase went, for a pod or, with no UID, for the node.
// detail counts only without an error.
func (j *Journal) Step(uid string, phase api.Phase, err error, detail string) {
	s := api.Step{Phase: phase, At: api.SecondsOf(j.Now()), Result: api.Done, Detail: detail}
	level := zap.InfoLevel
	if err != nil {
		s.Result, s.Detail, level = api.Failed, err.Error(), zap.WarnLevel
	}
	if e, ok := errors.AsType[resultError](err); ok {
		s.Result, level = e.result, zap.InfoLevel
	} else if errors.Is(err, kube.ErrUnreachable) {
		s.Result = api.Skipped
	}
	j.Write(StepTaken{uid, s})

	fields := []zap.Field{zap.String("result", string(s.Result)), zap.String("detail", s.Detail)}
	if uid != "" {
		fields = append(fields, zap.String("pod", j.Pod(uid).Key()))
	}
	j.log.Log(level, string(phase), fields...)
}

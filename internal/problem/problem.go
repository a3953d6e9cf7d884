// Package problem keeps a loop that tries again from filling the log.
//
// It touches nothing but the log that it is given.
package problem

import "go.uber.org/zap"

// Log logs a lasting problem once, and its end.
type Log struct {
	Logger *zap.Logger
	// Failed and Recovered are the two messages.
	Failed, Recovered string

	last string
}

// Note takes the result of each try.
func (l *Log) Note(err error) {
	switch {
	case err != nil && err.Error() != l.last:
		l.Logger.Warn(l.Failed, zap.Error(err))
		l.last = err.Error()
	case err == nil && l.last != "":
		l.Logger.Info(l.Recovered)
		l.last = ""
	}
}

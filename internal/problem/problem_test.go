package problem_test

import (
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/winddown-dev/winddown/internal/problem"
)

func TestALastingProblemIsLoggedOnceAndSoIsItsEnd(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	log := problem.Log{Logger: zap.New(core), Failed: "failed", Recovered: "recovered"}
	for _, err := range []error{nil, io.EOF, io.EOF, os.ErrClosed, nil, nil, os.ErrClosed} {
		log.Note(err)
	}
	var messages []string
	for _, entry := range logs.All() {
		messages = append(messages, entry.Message)
	}
	assert.Equal(t, []string{"failed", "failed", "recovered", "failed"}, messages)
}

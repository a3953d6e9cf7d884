package main

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/winddown-dev/winddown/internal/agent"
)

func TestAnErrorOfTheAgentNamesTheNextStep(t *testing.T) {
	dialing := func(cause error) error { return agentError{fmt.Errorf("%w: %w", agent.ErrUnreachable, cause)} }
	assert.Contains(t, nextStep(dialing(syscall.EACCES)), "as root")
	assert.Contains(t, nextStep(dialing(syscall.ENOENT)), "systemctl status winddown")
	assert.Contains(t, nextStep(agentError{errors.New("no controller")}), "winddown doctor")
	assert.Empty(t, nextStep(syscall.EACCES))
}

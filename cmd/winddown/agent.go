package main

import (
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/config"
)

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Run the node's daemon",
		Args:  cobra.NoArgs,
	}
	source := sourceFor(cmd, config.DefaultPath)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(50) // the heap is small, and on every node
		}
		return agent.Daemon{Source: source(), NewLog: newLog}.Run(cmd.Context())
	}
	return cmd
}

func newLog(leastLevel string) (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(leastLevel)
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.ISO8601TimeEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(os.Stderr), level)), err
}

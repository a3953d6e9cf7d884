package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/systemd"
)

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Run the node's daemon",
		Args:  cobra.NoArgs,
	}
	settings := settingsFor(cmd, config.DefaultPath)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return runAgent(cmd.Context(), settings) }
	return cmd
}

func newLog(leastLevel string) (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(leastLevel)
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.ISO8601TimeEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(os.Stderr), level)), err
}

func runAgent(ctx context.Context, s *config.Settings) error {
	log, err := newLog(s.LogLevel)
	if err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // the heap is small, and on every node
	}
	client, err := dialRuntime(s)
	if err != nil {
		return err
	}
	defer client.Close()
	manager := &systemd.Manager{Address: s.BusAddress}
	defer manager.Close()
	host, err := agent.ThisHost(s, client, manager, log)
	if err != nil {
		return err
	}
	a, err := agent.New(s, client, host, log)
	if err != nil {
		return err
	}
	return a.Run(ctx)
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/problem"
	"github.com/winddown-dev/winddown/internal/state"
)

const (
	// orderWatch is how long one watch for an order lasts.
	orderWatch = 10 * time.Minute
	// The pause between two watches grows from shortestPause while nothing comes of them.
	shortestPause, longestPause = 250 * time.Millisecond, 30 * time.Second
)

// orders obeys a roll's order to reboot. That comes only in the node's NodeShutdown, which no node may write.
type orders struct {
	answer func(ctx context.Context, seen string, patience time.Duration) (resource.NodeShutdown, error)
	node   func(context.Context) (*corev1.Node, error)
	// obeyed has the ID of the last one. Just after a boot, the Node still has the boot ID that this named.
	obeyed state.File[string]
	reboot func(context.Context, Reboot) error
	log    *zap.Logger
}

func (r *rebooter) orders() orders {
	reboot := func(ctx context.Context, request Reboot) error {
		if r.manager.Joinable() { // to join it would skip the check and the turn
			return errors.New("the node is shutting down already")
		}
		return r.reboot(ctx, request, func(Progress) bool { return true }) // the log and the report have it
	}
	return orders{r.host.Answer, r.host.Node, state.File[string](filepath.Join(r.settings.StateDir, "order.json")), reboot, r.log}
}

// follow returns when ctx ends.
func (o orders) follow(ctx context.Context) {
	problems := problem.Log{Logger: o.log, Failed: "cannot obey an order to reboot", Recovered: "has no order that it cannot obey"}
	var seen string
	for pause := time.Duration(0); clock.Sleep(ctx, pause); {
		asked := time.Now()
		record, err := o.answer(ctx, seen, orderWatch)
		if err == nil { // other parts say if the API server or the controller is missing
			err = o.obey(ctx, record.Status.Order)
			problems.Note(err)
		}
		if pause = min(max(2*pause, shortestPause), longestPause); err == nil && (record.ResourceVersion != seen || time.Since(asked) >= orderWatch) {
			seen, pause = record.ResourceVersion, shortestPause
		}
	}
}

// obey returns once the reboot is in systemd's hands, or has been called off. order may be nil.
func (o orders) obey(ctx context.Context, order *resource.Order) error {
	if order == nil {
		return nil
	}
	last, err := o.obeyed.Load()
	if last == order.ID {
		return nil
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		o.log.Warn("cannot read which order was obeyed last", zap.Error(err))
	}
	switch node, err := o.node(ctx); {
	case err != nil:
		return err
	case order.NodeUID != node.UID || order.BootID != node.Status.NodeInfo.BootID:
		return fmt.Errorf("that of roll %s is for another Node or an earlier boot", order.Roll)
	case time.Now().After(order.ExpiresAt.Time):
		return fmt.Errorf("that of roll %s expired at %s by this node's clock", order.Roll, order.ExpiresAt.UTC().Format(time.RFC3339))
	}
	if err := o.obeyed.Save(order.ID); err != nil {
		return err
	}
	o.log.Info("obeying an order to reboot", zap.String("roll", order.Roll))
	return o.reboot(ctx, Reboot{Then: api.Reboot, Timeout: podspec.Seconds(order.WaitSeconds), Accept: strings.Split(order.Accept, ","), order: order.ID})
}

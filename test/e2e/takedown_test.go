//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
)

// procedure is how an administrator takes a node down.
type procedure int

const (
	plainly procedure = iota
	drainFirst
	inTurn
	plainReboot
)

// takeDown returns once the worker has been told to power off.
func (c cluster) takeDown(worker node, how procedure) error {
	if how == inTurn {
		if stdout, stderr, _ := worker.Try("winddown", "reboot"); !strings.Contains(stderr, "in systemd's hands") {
			return fmt.Errorf("reboot %s: %s%s", worker.Name, stdout, stderr)
		}
		return nil
	}
	if how == drainFirst {
		if _, stderr, code := c.Try(kubectl("drain", worker.Name, "--ignore-daemonsets")...); code != 0 {
			return fmt.Errorf("drain %s: %s", worker.Name, stderr)
		}
	}
	worker.begin("systemctl", map[bool]string{false: "poweroff", true: "reboot"}[how == plainReboot])
	return nil
}

// rebootWorkers takes all workers down at the same moment, and boots each as soon as
// it is off and whileOff has returned.
func (c cluster) rebootWorkers(how procedure, whileOff func(node)) {
	c.t.Helper()
	var wg sync.WaitGroup
	defer wg.Wait()
	told := map[string]chan error{}
	for _, worker := range c.workers {
		result := make(chan error, 1)
		told[worker.Name] = result
		wg.Go(func() { result <- c.takeDown(worker, how) })
	}
	for left := slices.Clone(c.workers); len(left) > 0; {
		c.Until("a worker is off", func() bool { return slices.ContainsFunc(left, node.IsOff) })
		i := slices.IndexFunc(left, node.IsOff)
		worker := left[i]
		left = slices.Delete(left, i, i+1)
		require.NoError(c.t, <-told[worker.Name])
		whileOff(worker)
		worker.Boot()
		if how == drainFirst {
			worker.setUnschedulable(false)
		}
		worker.awaitUncordoned()
	}
}

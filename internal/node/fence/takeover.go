package fence

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/winddown-dev/winddown/systemd"
)

// noBus is a drop-in for the kubelet's service. A kubelet that cannot reach logind as it
// starts logs that, and runs without its graceful node shutdown. Its cgroup driver turns
// to systemd's own socket, as on a node without D-Bus.
const noBus = `# winddown has taken over the kubelet's graceful node shutdown, and removes this file as it stops.
[Service]
Environment=DBUS_SYSTEM_BUS_ADDRESS=unix:path=/run/winddown-has-taken-over
`

// Takeover turns the kubelet's own graceful node shutdown off for as long as this process
// holds a lock on a file. A service in systemd waits for that lock and then turns it on
// again, so it comes back however the process ends. Nothing of this outlasts a reboot.
// The zero value has taken nothing over.
type Takeover struct {
	mu   sync.Mutex
	lock *os.File
}

// Begin has start restart the kubelet's unit without its shutdown. It does so once, so
// that a kubelet which this does not work on is not restarted over and over.
func (t *Takeover) Begin(ctx context.Context, start func(context.Context, systemd.Service) error, runDir, unit string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lock != nil {
		return fmt.Errorf("%s was restarted without D-Bus, and its kubelet holds logind's lock all the same (one in a container needs --env DBUS_SYSTEM_BUS_ADDRESS)", unit)
	}
	lock, err := os.OpenFile(filepath.Join(runDir, "takeover.conf"), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = lock.WriteString(noBus)
	if err = errors.Join(err, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)); err == nil {
		err = start(ctx, takeoverService(lock.Name(), string(recordIn(runDir)), unit))
	}
	if err != nil {
		return errors.Join(err, lock.Close())
	}
	t.lock = lock
	return nil
}

// End lets systemd give the kubelet its shutdown back, and says whether that was off.
func (t *Takeover) End() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lock == nil {
		return false
	}
	_ = t.lock.Close() // the lock goes even if this fails
	t.lock = nil
	return true
}

func takeoverService(lock, fenceRecord, unit string) systemd.Service {
	dropIn := "/run/systemd/system/" + unit + ".d/winddown-takeover.conf"
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'" }
	// These have no semicolon, which systemd 252 garbles when it reloads a transient unit.
	unlessStopping := func(command string) []string {
		return []string{"sh", "-c", "systemctl is-system-running | grep -qx stopping || " + command}
	}
	unlessFenced := func(verb string) []string { // lifting a fence restarts the kubelet
		return unlessStopping(fmt.Sprintf("test -e %s || systemctl --no-block %s -- %s", quote(fenceRecord), verb, quote(unit)))
	}
	return systemd.Service{
		Name: "winddown-takeover.service", Description: "winddown: keep the kubelet's graceful node shutdown off while the agent runs",
		Before: [][]string{
			{"install", "-D", "-m", "644", lock, dropIn},
			{"systemctl", "daemon-reload"},
			{"systemctl", "--no-block", "try-restart", "--", unit},
		},
		While: []string{"flock", lock, "true"},
		After: [][]string{{"rm", "-f", dropIn}, unlessStopping("systemctl daemon-reload"), unlessFenced("reset-failed"), unlessFenced("try-restart")},
	}
}

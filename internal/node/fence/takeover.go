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
	"time"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/systemd"
)

// noBus is a drop-in for the kubelet's service. A kubelet that cannot reach logind as it
// starts logs that, and runs without its graceful node shutdown. Its cgroup driver turns
// to systemd's own socket, as on a node without D-Bus.
const noBus = `# winddown has taken over the kubelet's graceful node shutdown, and removes this file as it stops.
[Service]
Environment=DBUS_SYSTEM_BUS_ADDRESS=unix:path=/run/winddown-has-taken-over
`

// lockWatch is a script that ends once nobody has come back for a lock within a minute.
// That outlasts a restart of the agent, and the pull of its next image.
const lockWatch = `while flock "$1" true
do
	sleep 60
	flock -n "$1" true && break
done
`

const takeoverUnit = "winddown-takeover.service"

// Services is the part of systemd that a takeover needs. See [systemd.Manager].
type Services interface {
	Start(context.Context, systemd.Service) error
	Stop(ctx context.Context, unit string) error
	Active(ctx context.Context, unit string) (bool, error)
}

// Takeover turns the kubelet's own graceful node shutdown off for as long as one agent after
// another holds a lock on a file. A service in systemd watches that lock and then turns it
// on again, so it comes back however the last agent ends. Nothing of this outlasts a reboot.
// The zero value has taken nothing over.
type Takeover struct {
	mu   sync.Mutex
	lock *os.File
	// inherited means that an earlier agent began it.
	inherited bool
}

func takeoverLock(runDir string) string { return filepath.Join(runDir, "takeover.conf") }

// Resume goes on with the takeover of an earlier agent, if that still stands.
func (t *Takeover) Resume(ctx context.Context, services Services, runDir string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lock != nil {
		return
	}
	lock, err := os.Open(takeoverLock(runDir))
	if err != nil {
		return
	}
	if active, _ := services.Active(ctx, takeoverUnit); active && tryLock(ctx, lock) == nil {
		t.lock, t.inherited = lock, true
	} else {
		_ = lock.Close() // it was only read
	}
}

// tryLock outlasts the moment for which [lockWatch] holds the lock, but not another agent.
func tryLock(ctx context.Context, lock *os.File) error {
	for tries := 1; ; tries++ {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil || tries == 10 || !clock.Sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}

// Begin restarts the kubelet's unit without its shutdown. It does so once, so that a
// kubelet which this does not work on is not restarted over and over.
func (t *Takeover) Begin(ctx context.Context, services Services, runDir, unit string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.inherited {
		if active, err := services.Active(ctx, takeoverUnit); err == nil && !active { // it ended just as it was resumed
			t.release()
		}
	}
	if t.lock != nil {
		return fmt.Errorf("%s was restarted without D-Bus, and its kubelet holds logind's lock all the same (one in a container needs --env DBUS_SYSTEM_BUS_ADDRESS)", unit)
	}
	lock, err := os.OpenFile(takeoverLock(runDir), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = lock.WriteString(noBus)
	script := filepath.Join(runDir, "takeover.sh")
	if err = errors.Join(err, tryLock(ctx, lock), os.WriteFile(script, []byte(lockWatch), 0o600)); err == nil {
		err = services.Start(ctx, takeoverService(script, lock.Name(), string(recordIn(runDir)), unit))
	}
	if err != nil {
		return errors.Join(err, lock.Close())
	}
	t.lock = lock
	return nil
}

// End has systemd give the kubelet its shutdown back now, and says whether that was off.
func (t *Takeover) End(ctx context.Context, services Services) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lock == nil {
		return false
	}
	_ = services.Stop(ctx, takeoverUnit) // or else it ends by itself, a minute later
	t.release()
	return true
}

// Leave keeps the takeover for the next agent, if one comes within a minute.
func (t *Takeover) Leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.release()
}

func (t *Takeover) release() {
	if t.lock != nil {
		_ = t.lock.Close() // the lock goes even if this fails
	}
	t.lock, t.inherited = nil, false
}

func takeoverService(script, lock, fenceRecord, unit string) systemd.Service {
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
		Name: takeoverUnit, Description: "winddown: keep the kubelet's graceful node shutdown off while the agent runs",
		Before: [][]string{
			{"install", "-D", "-m", "644", lock, dropIn},
			{"systemctl", "daemon-reload"},
			{"systemctl", "--no-block", "try-restart", "--", unit},
		},
		While: []string{"sh", script, lock},
		After: [][]string{{"rm", "-f", dropIn}, unlessStopping("systemctl daemon-reload"), unlessFenced("reset-failed"), unlessFenced("try-restart")},
	}
}

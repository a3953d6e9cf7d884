package shutdown

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/volumes"
	"github.com/winddown-dev/winddown/internal/nodespec"
)

// This file has the Host of a world, which notes what is done to it.

var errHang = errors.New("hang")

// note records a call, and runs its effects unless it is to fail.
func (l *life) note(ctx context.Context, call string, effects ...func()) error {
	return l.effect(func() (err error) {
		l.do(func() {
			if call != "" {
				l.calls = append(l.calls, call)
			}
			for prefix, fault := range l.faults {
				if strings.HasPrefix(call, prefix) {
					err = fault
				}
			}
			if err == nil {
				for _, effect := range effects {
					effect()
				}
			}
		})
		if errors.Is(err, errHang) {
			<-ctx.Done()
			return ctx.Err()
		}
		return err
	})
}

// ask is note for a call to the API server.
func (l *life) ask(ctx context.Context, call string, effects ...func()) error {
	var takes time.Duration
	var err error
	l.do(func() {
		if takes = l.apiTakes; l.apiSays != nil {
			err = l.apiSays()
		}
	})
	if takes > 0 && !clock.Sleep(ctx, takes) {
		return kube.ErrUnreachable
	} else if err != nil {
		return err
	}
	return l.note(ctx, call, effects...)
}

func (l *life) Cordon(ctx context.Context) (bool, error) {
	return true, l.ask(ctx, "cordon", func() { l.cordoned = true })
}

func (l *life) Exclude(ctx context.Context) error {
	return l.ask(ctx, "", func() { l.excludedAt = time.Now() })
}

func (l *life) Restore(ctx context.Context) error {
	return l.ask(ctx, "restore", func() { l.cordoned = false })
}

func (l *life) WriteReceipt(ctx context.Context, r nodespec.Receipt) error {
	return l.ask(ctx, "receipt "+strings.Join(r.Pods, ","), func() { l.vouch(r.Pods...) })
}

func (l *life) Delete(ctx context.Context, pod kube.Ref) error {
	return l.ask(ctx, "delete "+pod.Name, func() { l.vouch(pod.Name) })
}

func (l *life) Fail(ctx context.Context, pod kube.Ref) error {
	return l.ask(ctx, "fail "+pod.Name, func() { l.failed[pod.Name] = true })
}

func (l *life) Succeed(ctx context.Context, pod kube.Ref) error {
	return l.ask(ctx, "succeed "+pod.Name, func() { l.succeeded[pod.Name] = true })
}

func (l *life) MarkNotReady(ctx context.Context, pod kube.Ref, closeGate bool) error {
	return l.ask(ctx, "not-ready "+pod.Name+map[bool]string{true: " and its gate"}[closeGate], func() {
		l.withdrawn[pod.Name] = true
		l.change(pod.Name, func(p *corev1.Pod) {
			p.Status.Conditions = slices.DeleteFunc(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
		})
	})
}

func (l *life) ReopenGate(ctx context.Context, pod kube.Ref, _ string) error {
	return l.ask(ctx, "reopen "+pod.Name)
}

func (l *life) AwaitUnlisted(ctx context.Context, _ *corev1.Pod, _ types.UID) error {
	return l.ask(ctx, "unlisted")
}

func (l *life) Evict(ctx context.Context, pod kube.Ref) error {
	return l.ask(ctx, "evict "+pod.Name)
}
func (*life) RenewLease(context.Context) error { return nil }
func (*life) ClaimIsLocal(_ context.Context, _, name string) (bool, error) {
	return name == "local", nil
}

func (l *life) Profile(context.Context) node.Profile { return node.Profile{PausesNetwork: l.allInOne} }
func (l *life) KubeletRuns(context.Context) bool     { return l.breached }

func (l *life) Pause(ctx context.Context, _ time.Time) (string, error) {
	return "", l.note(ctx, "pause", func() { l.fenced, l.woken = true, false })
}

// Keep pauses a kubelet that was woken, as the real fence does.
func (l *life) Keep(ctx context.Context) {
	for clock.Sleep(ctx, 100*time.Millisecond) {
		l.do(func() { l.woken = l.woken && l.dead.Load() })
	}
}

func (l *life) StopKubelet(ctx context.Context) error { return l.note(ctx, "retire") }

func (l *life) Lift(ctx context.Context) error {
	return l.note(ctx, "lift", func() {
		if l.fenced {
			l.fenced, l.lifts = false, append(l.lifts, time.Now())
		}
	})
}

func (l *life) Unmount(ctx context.Context, uid string) (volumes.Released, error) {
	if remaining, _ := l.Remaining(); remaining[uid] == "" {
		return volumes.Released{}, nil
	}
	return volumes.Released{Mounts: 1}, l.note(ctx, "unmount "+uid, func() { delete(l.mounts, uid) })
}

func (l *life) ClearVolumesInUse(ctx context.Context, names []string) (int, error) {
	return len(names), l.ask(ctx, "clear "+strings.Join(names, ","))
}

func (l *life) Remaining() (map[string]string, error) {
	remaining := map[string]string{}
	l.do(func() {
		for uid := range l.mounts {
			remaining[uid] = "/mnt/" + uid
		}
	})
	return remaining, nil
}

func (l *life) Stopping(context.Context) (stopping bool, _ error) {
	l.do(func() { stopping = l.stopping })
	return stopping, nil
}

func (l *life) End(ctx context.Context, how api.Cause) error {
	return l.note(ctx, "systemctl "+string(how))
}

func (l *life) Tell(ctx context.Context, text string) error {
	return l.note(ctx, "", func() { l.told = append(l.told, text) })
}

func (*life) BootID() string { return "boot" }

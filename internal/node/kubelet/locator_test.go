package kubelet

import (
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/trust"
)

func running(name string, args ...string) Process {
	profile, _ := node.ProfileOf(name)
	return Process{PID: os.Getpid(), Args: args, Profile: profile}
}

func TestTheIdentityFillsInAsTheNodeComesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kubelet Process
		down, asked := errors.New("down"), 0
		l := Locator{
			Find: func(context.Context) (Process, error) { return kubelet, nil },
			NodeNameOf: func(context.Context, Identity) (string, error) {
				asked++
				return "by-credentials", down
			},
		}
		assert.Empty(t, l.Identity().Kubeconfig)

		kubelet = running("kubelet", "--kubeconfig", "/k.conf", "--hostname-override=By-Flag", "--pod-manifest-path=/pods")
		time.Sleep(2 * searchInterval)
		assert.Equal(t, Identity{NodeName: "by-flag", Kubeconfig: "/k.conf", StaticPodPath: "/pods"}, l.Identity())

		down, asked = nil, 0
		for range 2 {
			time.Sleep(2 * searchInterval)
			assert.Equal(t, "by-credentials", l.Identity().NodeName)
		}
		assert.Equal(t, 1, asked)
	})
}

func TestASilentServerHoldsUpOneCallerOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := Locator{
			Find: func(context.Context) (Process, error) { return running("kubelet"), nil },
			NodeNameOf: func(ctx context.Context, _ Identity) (string, error) {
				<-ctx.Done()
				return "", ctx.Err()
			},
		}
		began := time.Now()
		for range 10 {
			l.Identity()
			time.Sleep(searchInterval)
		}
		assert.Equal(t, searchTimeout+10*searchInterval, time.Since(began))
	})
}

// A command asks once, and would go on without credentials.
func TestTheFirstSearchWaitsForABusySystemd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := Locator{Given: Identity{NodeName: "given"}, Find: answerAfter(3 * time.Second)}
		assert.Equal(t, "/k.conf", l.Identity().Kubeconfig)
	})
}

func TestASilentSystemdHoldsUpLaterCallersOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := Locator{Given: Identity{NodeName: "given"}, Find: answerAfter(time.Hour)}
		l.Identity()
		time.Sleep(2 * searchInterval)
		began := time.Now()
		assert.Empty(t, l.Identity().Kubeconfig)
		assert.Equal(t, searchTimeout, time.Since(began))
	})
}

func answerAfter(delay time.Duration) func(context.Context) (Process, error) {
	return func(ctx context.Context) (Process, error) {
		select {
		case <-time.After(delay):
			return running("kubelet", "--kubeconfig=/k.conf"), nil
		case <-ctx.Done():
			return Process{}, ctx.Err()
		}
	}
}

func TestAPodOnK3sTakesOnlyTheRoute(t *testing.T) {
	l := Locator{Given: Identity{NodeName: "given", PodUID: "uid"}, Find: func(context.Context) (Process, error) { return running("k3s-agent", "--node-name=n1"), nil }}
	const dir = "/var/lib/rancher/k3s/agent/"
	assert.Equal(t, Identity{NodeName: "given", PodUID: "uid", Route: dir + "kubelet.kubeconfig", StaticPodPath: dir + "pod-manifests"}, l.Identity())
}

func TestRootReadsNoDropInThatOthersCanWrite(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/config", []byte("staticPodPath: /a"), 0o600))
	require.NoError(t, os.WriteFile(dir+"/10.conf", []byte("staticPodPath: /b"), 0o600))
	p := running("kubelet", "--config="+dir+"/config", "--config-dir="+dir)
	config, err := p.Config()
	require.NoError(t, err)
	assert.Equal(t, "/b", config.StaticPodPath)

	require.NoError(t, os.Chmod(dir+"/10.conf", 0o666))
	_, err = p.Config()
	assert.Equal(t, os.Geteuid() == 0, errors.Is(err, trust.ErrUntrusted), err)
}

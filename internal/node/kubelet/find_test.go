package kubelet

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/node"
)

// services has each service's main process.
type services map[string]int

func (s services) MainPID(_ context.Context, unit string) (int, error) { return s[unit], nil }

func (s services) UnitOf(_ context.Context, pid int) (string, error) {
	for unit, main := range s {
		if main == pid {
			return unit, nil
		}
	}
	if pid == 13 {
		return "", errors.New("process 13 has no unit")
	}
	return "containerd.service", nil
}

func TestOnlySystemdSaysWhichProcessIsTheKubelet(t *testing.T) {
	profile, _ := node.ProfileOf("kubelet")
	child := func(pid, parent int) Process { return Process{PID: pid, parent: parent, Profile: profile} }
	script := child(20, 1)
	script.name, script.Args = "kubelet", []string{"/bin/sh", "/usr/local/bin/kubelet"}
	systemd := services{"containerd.service": 5, "kubelet.service": 20, "custom.service": 30, "rke2-agent.service": 40, "odd.service": os.Getpid()}
	for name, c := range map[string]struct {
		wanted     string
		candidates []Process
		pid        int
		unit, err  string
	}{
		"none runs":                           {},
		"older impostors":                     {candidates: []Process{child(11, 1), child(12, 5), child(13, 1), child(20, 1)}, pid: 20, unit: "kubelet.service"},
		"any service's main process":          {candidates: []Process{child(30, 1)}, pid: 30, unit: "custom.service"},
		"a known service's child":             {candidates: []Process{child(41, 40)}, pid: 41, unit: "rke2-agent.service"},
		"another service's child":             {candidates: []Process{child(31, 30)}, err: "no known service could restart the kubelet (process 31)"},
		"the given service's child":           {wanted: "custom.service", candidates: []Process{child(20, 1), child(31, 30)}, pid: 31, unit: "custom.service"},
		"the given service, by any name":      {wanted: "odd.service", pid: os.Getpid(), unit: "odd.service"},
		"two services":                        {candidates: []Process{child(20, 1), child(41, 40)}, err: "both kubelet.service and rke2-agent.service"},
		"a kubelet that is forking":           {candidates: []Process{child(20, 1), child(21, 20)}, pid: 20, unit: "kubelet.service"},
		"a script of the same name":           {candidates: []Process{script, child(21, 20)}, pid: 21, unit: "kubelet.service"},
		"a kubelet outside the given service": {wanted: "odd.service", candidates: []Process{child(11, 1)}, err: "check --kubelet-unit"},
		"the wrong service is given":          {wanted: "typo.service", candidates: []Process{child(20, 1)}, err: "check --kubelet-unit"},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := choose(t.Context(), systemd, c.wanted, c.candidates)
			if c.err == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.err)
			}
			assert.Equal(t, c.pid, p.PID)
			assert.Equal(t, c.unit, p.Unit)
		})
	}
}

func TestAProcessOfAnotherUserIsNoCandidate(t *testing.T) {
	sleep, err := exec.LookPath("sleep")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755), os.Symlink(sleep, dir+"/kubelet")))
	isCandidate := func(user *syscall.Credential) bool {
		cmd := &exec.Cmd{Path: dir + "/kubelet", Args: []string{"sleep", "600"}, SysProcAttr: &syscall.SysProcAttr{Credential: user}}
		require.NoError(t, cmd.Start())
		defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
		for p, _ := Inspect(cmd.Process.Pid); len(p.Args) == 0; { // Start returns before the exec is complete
			p, _ = Inspect(cmd.Process.Pid)
		}
		found, err := candidates(os.Getpid())
		require.NoError(t, err)
		return slices.ContainsFunc(found, func(p Process) bool { return p.PID == cmd.Process.Pid })
	}
	isRoot := os.Geteuid() == 0
	assert.Equal(t, isRoot, isCandidate(nil))
	if isRoot {
		assert.False(t, isCandidate(&syscall.Credential{Uid: 65534}))
	}
}

func TestInPod(t *testing.T) {
	const outer = "0::/kubepods/pod0123456789abcdef0123456789abcdef/node"
	for cgroup, want := range map[string]bool{
		"0::/system.slice/kubelet.service":                                                   false,
		"0::/podruntime.slice/kubelet.service":                                               false,
		outer + "/system.slice/kubelet.service":                                              false,
		"0::/../../pod5c1f0a9e-77d2-4c3b-9a10-0e6b8f4d2a11/c":                                true,
		"0::/kubepods.slice/kubepods-pod5c1f0a9e_77d2_4c3b_9a10_0e6b8f4d2a11.slice/c.scope":  true,
		outer + "/kubepods/besteffort/pod5c1f0a9e-77d2-4c3b-9a10-0e6b8f4d2a11/containerd-id": true,
	} {
		assert.Equal(t, want, inPod(cgroup, outer+"/init.scope"), cgroup)
	}
}

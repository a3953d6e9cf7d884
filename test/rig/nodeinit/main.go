//go:build linux

// Command nodeinit is a test node's first process. Started in fresh namespaces,
// it mounts what systemd expects and then becomes systemd.
//
// Three things keep the node from touching its host: its cgroups nest inside the
// caller's, /proc/sys is read-only but for the node's own network, and without
// CAP_SYS_BOOT its power-off is only the exit of its systemd.
//
//	nodeinit ROOT [HOST_PATH=NODE_PATH[:overlay]]... <IP_COMMANDS
//
// The host's paths are read-only. What the node writes to an overlay stays in ROOT.
// IP_COMMANDS set the node's network up, as for "ip -batch".
package main

import (
	"bytes"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

func main() {
	if os.Getpid() != 1 {
		log.Fatal("nodeinit runs only as PID 1 of a new PID namespace")
	}
	// The cgroup namespace and the capabilities belong to the thread that execs.
	runtime.LockOSThread()
	network, err := io.ReadAll(os.Stdin) // the parent closes it once it has moved us to our cgroups
	must(err)
	must(unix.Unshare(unix.CLONE_NEWCGROUP))

	root := os.Args[1]
	must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	must(unix.Mount(root, root, "", unix.MS_BIND, ""))
	must(os.Chdir(root))
	for _, pair := range os.Args[2:] {
		source, target, _ := strings.Cut(pair, "=")
		if target, writable := strings.CutSuffix(target, ":overlay"); writable {
			overlay(source, "."+target)
		} else {
			bind(source, "."+target, unix.MS_RDONLY)
		}
	}
	mount("tmpfs", "run", "mode=755")
	mountDevices()
	mountProc()
	mountCgroups()
	setUpNetwork(network)

	must(unix.PivotRoot(".", "."))
	must(unix.Unmount(".", unix.MNT_DETACH))
	must(os.Chdir("/"))
	must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
	for _, capability := range []uintptr{unix.CAP_SYS_BOOT, unix.CAP_SYS_TIME, unix.CAP_SYS_MODULE} {
		must(unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0))
	}
	must(unix.Exec("/lib/systemd/systemd", []string{"systemd", "--unit=multi-user.target"}, []string{"container=winddown-rig"}))
}

func must(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func mount(kind, target, options string) {
	must(os.MkdirAll(target, 0o755))
	must(unix.Mount(kind, target, kind, 0, options))
}

func bind(source, target string, flags uintptr) {
	info, err := os.Stat(source)
	must(err)
	if _, err := os.Stat(target); err != nil && info.IsDir() {
		must(os.MkdirAll(target, 0o755))
	} else if err != nil {
		must(errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644)))
	}
	must(unix.Mount(source, target, "", unix.MS_BIND, ""))
	must(unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|flags, ""))
}

func overlay(source, target string) {
	upper, work := filepath.Join("rig/upper", target), filepath.Join("rig/work", target)
	must(errors.Join(os.MkdirAll(upper, 0o755), os.MkdirAll(work, 0o755)))
	// With an index, the mount would fail until the kernel has let go of the last boot's.
	mount("overlay", target, "index=off,lowerdir="+source+",upperdir="+upper+",workdir="+work)
}

func mountDevices() {
	mount("tmpfs", "dev", "mode=755")
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		var device unix.Stat_t
		must(unix.Stat("/dev/"+name, &device))
		must(unix.Mknod("dev/"+name, device.Mode, int(device.Rdev)))
		must(os.Chmod("dev/"+name, 0o666))
	}
	must(unix.Mknod("dev/fuse", unix.S_IFCHR|0o600, int(unix.Mkdev(10, 229)))) // by number, so that only its users fail on a host without it
	mount("devpts", "dev/pts", "newinstance,ptmxmode=666")
	mount("tmpfs", "dev/shm", "")
	must(os.Symlink("pts/ptmx", "dev/ptmx"))
	must(os.Symlink("/proc/self/fd", "dev/fd"))
	must(os.Symlink("null", "dev/kmsg")) // the kubelet insists on opening it
}

func mountProc() {
	mount("proc", "proc", "")
	bind("proc/sys", "proc/sys", unix.MS_RDONLY)
	bind("proc/sys/net", "proc/sys/net", 0)
	bootID, err := os.ReadFile("proc/sys/kernel/random/uuid")
	must(err)
	// Plain files stand in for the settings that the kubelet writes, and give
	// each boot an ID of its own.
	for name, value := range map[string]string{
		"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
		"kernel/random/boot_id": string(bootID),
	} {
		standIn := "run/sysctl-" + filepath.Base(name)
		must(os.WriteFile(standIn, []byte(value), 0o644))
		bind(standIn, "proc/sys/"+name, 0)
	}
}

// mountCgroups repeats the host's hierarchies.
func mountCgroups() {
	must(os.MkdirAll("sys", 0o755))
	must(unix.Mount("sysfs", "sys", "sysfs", unix.MS_RDONLY, ""))
	membership, err := os.ReadFile("proc/self/cgroup")
	must(err)
	lines := strings.Fields(string(membership))
	if len(lines) == 1 {
		mount("cgroup2", "sys/fs/cgroup", "")
		return
	}
	mount("tmpfs", "sys/fs/cgroup", "mode=755")
	for _, line := range lines {
		controllers := strings.Split(line, ":")[1]
		if name, named := strings.CutPrefix(controllers, "name="); named {
			mount("cgroup", "sys/fs/cgroup/"+name, "none,"+controllers)
		} else if controllers != "" {
			mount("cgroup", "sys/fs/cgroup/"+controllers, controllers)
		} else {
			mount("cgroup2", "sys/fs/cgroup/unified", "")
		}
	}
}

func setUpNetwork(commands []byte) {
	must(unix.Sethostname([]byte("host")))
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = bytes.NewReader(commands)
	ip.Stderr = os.Stderr
	must(ip.Run())
}

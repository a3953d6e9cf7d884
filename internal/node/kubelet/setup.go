package kubelet

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/node"
)

// usualConfigs are those of kubeadm, EKS, GKE, AKS and others.
var usualConfigs = []string{
	"/var/lib/kubelet/config.yaml", "/etc/kubernetes/kubelet/config.json", "/etc/kubernetes/kubelet/kubelet-config.json",
	"/home/kubernetes/kubelet-config.yaml", "/etc/default/kubeletconfig.json", "/etc/kubernetes/kubelet.yaml", "/etc/kubernetes/kubelet-config.yaml",
}

// flags is a command line.
type flags []string

func (f flags) all(name string) (values []string) {
	for i, arg := range f {
		if v, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			values = append(values, v)
		} else if arg == "--"+name && i+1 < len(f) {
			values = append(values, f[i+1])
		}
	}
	return values
}

func (f flags) last(name string) string {
	values := append([]string{""}, f.all(name)...)
	return values[len(values)-1]
}

// Setup is how a kubelet is configured, wherever its distribution keeps that.
type Setup struct {
	// Unit is the service that runs the kubelet, or empty if none is known.
	Unit    string
	profile node.Profile
	files   files
	flags   flags
	cwd     string
	// managedDir is the --config-dir that k3s or RKE2 adds.
	managedDir string
}

// Setup returns that of a running kubelet.
func (p Process) Setup() Setup {
	s := Setup{Unit: p.Unit, profile: p.Profile, files: filesOf(p.PID), flags: p.Args}
	s.cwd, _ = os.Readlink(fmt.Sprintf("/proc/%d/cwd", p.PID)) // without it, opening a file will say what is wrong
	switch {
	case p.Profile.ArgsFile != "":
		s.readArgsFile()
	case p.Profile.Rancher == "k3s": // k3s wipes its command line, which may hold a token
		args, env := s.files.service(p.Unit)
		s.readRancher(append(args, p.Args...), env)
	}
	return s
}

// Installed returns the setup that the node's files give a kubelet that does not run.
// root is the way to those files, and unit may name the kubelet's service.
func Installed(root, unit string) Setup { return installed(files{root: root}, ServiceName(unit)) }

// InImage is Installed for a tree that no node runs.
func InImage(root string) Setup { return installed(files{root: root, image: true}, "") }

func installed(f files, unit string) Setup {
	s := Setup{files: f, cwd: "/"}
	s.profile, s.Unit = f.layout(unit)
	args, env := f.service(s.Unit)
	switch s.flags = args; {
	case s.profile.ArgsFile != "":
		s.readArgsFile()
	case s.profile.Rancher != "":
		s.readRancher(args, env)
	case s.profile.Socket != "": // the flags are a supervisor's
		s.flags = nil
	}
	if !f.has(s.path("config")) { // a script may put the command line together, or write the file
		config := ""
		if i := slices.IndexFunc(usualConfigs, f.has); i >= 0 && s.profile.Socket == "" {
			config = usualConfigs[i]
		}
		s.flags = append(s.flags, "--config="+config)
	}
	return s
}

// layout goes by the service that is wanted, then by one that is enabled, then by one
// that is installed, and last by a distribution's own files.
func (f files) layout(wanted string) (node.Profile, string) {
	exists := func(path string) bool {
		_, err := os.Lstat(filepath.Join(f.reach(filepath.Dir(path)), filepath.Base(path)))
		return err == nil
	}
	for _, shows := range []func(node.Profile, string) bool{
		func(_ node.Profile, unit string) bool { return unit == wanted },
		func(_ node.Profile, unit string) bool {
			return exists("/etc/systemd/system/multi-user.target.wants/" + unit)
		},
		func(_ node.Profile, unit string) bool { args, _ := f.service(unit); return len(args) > 0 },
		func(p node.Profile, _ string) bool {
			return f.has(p.ArgsFile) || p.Rancher != "" && (f.has(rancherConfig(p.Rancher)) || exists(rancherConfig(p.Rancher)+".d") || exists(rancherData(p.Rancher)+"/agent"))
		},
	} {
		for _, profile := range node.Profiles {
			for _, unit := range profile.Units {
				if shows(profile, unit) {
					return profile, cmp.Or(wanted, unit)
				}
			}
		}
	}
	return node.Profiles[0], cmp.Or(wanted, node.Profiles[0].Units[0])
}

// readArgsFile reads the flags of MicroK8s's kubelet, which use the snap's variables.
func (s *Setup) readArgsFile() {
	file := cmp.Or(s.flags.last("kubelet-args-file"), s.profile.ArgsFile)
	data := filepath.Dir(filepath.Dir(file))
	env := map[string]string{"SNAP_DATA": data, "SNAP_COMMON": filepath.Join(data, "../common")}
	s.flags = nil
	for line := range strings.Lines(s.files.read(file)) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			s.flags = append(s.flags, words(os.Expand(line, func(name string) string { return env[name] }))...)
		}
	}
}

// path returns a flag that names a file, resolved as the kubelet resolves it.
func (s Setup) path(flag string) string {
	value := s.flags.last(flag)
	if value == "" || filepath.IsAbs(value) {
		return value
	}
	return filepath.Join(s.cwd, value)
}

// Config reads the kubelet's config and its drop-ins, and applies its flags.
func (s Setup) Config() (Config, error) {
	paths := append([]string{s.path("config")}, s.files.dropIns(s.path("config-dir"))...)
	managed := s.files.dropIns(s.managedDir)
	if slices.Contains(managed, s.managedDir+"/00-"+s.profile.Rancher+"-defaults.conf") {
		paths = nil // a release that writes that file has copied the user's files in after it
	}
	paths = slices.DeleteFunc(append(paths, managed...), func(path string) bool { return path == "" })
	for i := range paths {
		paths[i] = s.files.reach(paths[i])
	}
	if err := cmp.Or(s.files.check(s.files.reach(s.path("config-dir"))), s.files.check(paths...)); err != nil {
		return Config{}, fmt.Errorf("read the kubelet's config: %w", err)
	}
	config, err := ReadConfig(paths...)
	return s.Override(config), err
}

// Override applies the flags that win over a config.
func (s Setup) Override(c Config) Config {
	c.StaticPodPath = cmp.Or(s.path("pod-manifest-path"), c.StaticPodPath)
	c.RuntimeEndpoint = cmp.Or(s.flags.last("container-runtime-endpoint"), c.RuntimeEndpoint)
	if slices.Contains(strings.Split(strings.Join(s.flags.all("feature-gates"), ","), ","), "GracefulNodeShutdown=false") {
		c.Groups = nil
	}
	return c
}

// config is Config for a caller that makes do with the flags if the files cannot be read.
func (s Setup) config() Config {
	c, _ := s.Config()
	return s.Override(c)
}

// RuntimeEndpoint returns the socket of the kubelet's runtime, or "" if nothing names one.
func (s Setup) RuntimeEndpoint() string {
	if endpoint := cmp.Or(s.config().RuntimeEndpoint, s.profile.Socket); endpoint != "" {
		return "unix://" + strings.TrimPrefix(endpoint, "unix://")
	}
	return ""
}

// Identity returns what the setup says of the node.
func (s Setup) Identity() Identity {
	return Identity{
		NodeName:      s.flags.last("hostname-override"),
		Kubeconfig:    s.files.reach(cmp.Or(s.path("kubeconfig"), s.profile.Kubeconfig)),
		StaticPodPath: s.files.reach(s.config().StaticPodPath),
	}
}

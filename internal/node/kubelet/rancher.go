package kubelet

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/yamldoc"
)

func rancherConfig(program string) string { return "/etc/rancher/" + program + "/config.yaml" }
func rancherData(program string) string   { return "/var/lib/rancher/" + program }

// readRancher works the kubelet's flags out as k3s and RKE2 do, from their own command
// line, environment and config files.
func (s *Setup) readRancher(args flags, env map[string]string) {
	program := s.profile.Rancher
	variable := func(name string) string { return env[strings.ToUpper(program)+"_"+name] }
	for i, arg := range args {
		args[i] = cmp.Or(map[string]string{"-c": "--config", "-d": "--data-dir"}[arg], arg)
	}
	own := append(s.files.rancherFlags(cmp.Or(variable("CONFIG_FILE"), args.last("config"), rancherConfig(program))), args...)

	agent := cmp.Or(own.last("data-dir"), variable("DATA_DIR"), rancherData(program)) + "/agent"
	s.managedDir = filepath.Join(agent, "etc/kubelet.conf.d")
	s.flags = flags{
		"--kubeconfig=" + agent + "/kubelet.kubeconfig",
		"--pod-manifest-path=" + agent + "/pod-manifests",
		"--hostname-override=" + cmp.Or(own.last("node-name"), variable("NODE_NAME")),
		"--container-runtime-endpoint=" + own.last("container-runtime-endpoint"),
	}
	for _, arg := range own.all("kubelet-arg") {
		s.flags = append(s.flags, "--"+strings.TrimLeft(arg, "-"))
	}
}

// rancherFlags turns a config file and its drop-ins into flags. A later key replaces
// an earlier one, unless it ends in "+".
func (f files) rancherFlags(config string) (all flags) {
	paths := []string{config}
	entries, _ := os.ReadDir(f.reach(config + ".d")) // it is optional
	for _, entry := range entries {
		if slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(entry.Name()))) {
			paths = append(paths, filepath.Join(config+".d", entry.Name()))
		}
	}
	for _, path := range paths {
		file, _ := yamldoc.Read(path, strings.NewReader(f.read(path))) // k3s does not start on a broken one
		if len(file.Documents) == 0 {
			continue
		}
		for _, v := range file.Documents[0].Each() {
			key, appends := strings.CutSuffix(v.Key, "+")
			prefix := "--" + key + "="
			all = slices.DeleteFunc(all, func(arg string) bool { return !appends && strings.HasPrefix(arg, prefix) })
			if v.Kind == yamldoc.Scalar {
				all = append(all, prefix+v.String())
			}
			for _, item := range v.Each() {
				all = append(all, prefix+item.String())
			}
		}
	}
	return all
}

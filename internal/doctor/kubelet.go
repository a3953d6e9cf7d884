package doctor

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/systemd"
)

// usualConfigs are those of kubeadm, EKS, GKE, AKS and others.
var usualConfigs = []string{
	"/var/lib/kubelet/config.yaml", "/etc/kubernetes/kubelet/config.json", "/etc/kubernetes/kubelet/kubelet-config.json",
	"/home/kubernetes/kubelet-config.yaml", "/etc/default/kubeletconfig.json", "/etc/kubernetes/kubelet.yaml", "/etc/kubernetes/kubelet-config.yaml",
}

func (f *facts) readKubelet(given string) (err error) {
	if f.live {
		manager := &systemd.Manager{}
		defer manager.Close()
		f.process, _ = kubelet.Find(context.Background(), manager, "") // without it, the files have to do
	}
	command := f.process
	if command.PID == 0 {
		command.Args = f.kubeletArgs()
	}
	switch {
	case given != "":
		f.kubelet, err = kubelet.ReadConfig(given)
	case f.process.Flag("config") != "":
		f.kubelet, err = f.process.Config()
	default:
		f.kubelet, err = kubelet.ReadConfig(f.kubeletConfigs(command)...)
	}
	f.kubelet = command.Override(f.kubelet)
	return err
}

// kubeletArgs returns the command line that the kubelet's unit would give it. If
// the tree has only drop-ins, that is whatever they put in its environment.
func (f *facts) kubeletArgs() []string {
	assignments, _ := systemd.Assignments(f.root, "system/kubelet.service") // the usual places stand in
	env, fromFiles, command := map[string]string{}, map[string]string{}, ""
	for _, a := range assignments {
		switch file := strings.TrimPrefix(a.Value, "-"); {
		case a.Key == "ExecStart":
			command = a.Value
		case a.Key == "Environment":
			for _, word := range words(a.Value) {
				name, value, _ := strings.Cut(word, "=")
				env[name] = value
			}
		case a.Key == "EnvironmentFile" && f.has(file):
			text, _ := os.ReadFile(f.path(file))
			for line := range strings.Lines(string(text)) {
				if name, value, ok := strings.Cut(line, "="); ok && !strings.HasPrefix(name, "#") {
					fromFiles[strings.TrimSpace(name)] = strings.Join(words(value), " ")
				}
			}
		}
	}
	maps.Copy(env, fromFiles)
	command = cmp.Or(command, strings.Join(slices.Sorted(maps.Values(env)), " "))
	return words(os.Expand(command, func(name string) string { return env[name] }))
}

// words splits at the spaces outside quotes, and drops the quotes.
func words(text string) []string {
	var quote rune
	list := strings.FieldsFunc(text, func(r rune) bool {
		if r == quote {
			quote = 0
		} else if quote == 0 && (r == '"' || r == '\'') {
			quote = r
		}
		return quote == 0 && r <= ' '
	})
	for i, word := range list {
		list[i] = strings.NewReplacer(`"`, "", "'", "").Replace(word)
	}
	return list
}

// kubeletConfigs goes by the command line, and else by the usual places.
func (f *facts) kubeletConfigs(command kubelet.Process) (paths []string) {
	config := command.Flag("config")
	if i := slices.IndexFunc(usualConfigs, func(file string) bool { return f.has(file) }); i >= 0 && !f.has(config) {
		config = usualConfigs[i]
	}
	dir := cmp.Or(command.Flag("config-dir"), "/var/lib/rancher/*/agent/etc/kubelet.conf.d")
	for _, file := range append([]string{config}, f.glob(filepath.Join("/", dir, "*.conf"))...) {
		if f.has(file) {
			paths = append(paths, f.path(file))
		}
	}
	return paths
}

package kubelet

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/systemd"
)

// service returns the command line and the environment that a unit's files give it.
// If there are only drop-ins, the command line is whatever they put in the environment.
func (f files) service(unit string) (args []string, env map[string]string) {
	if unit == "" {
		return nil, nil
	}
	assignments, _ := systemd.Assignments(cmp.Or(f.root, "/"), "system/"+unit) // the defaults stand in
	env, fromFiles, command := map[string]string{}, map[string]string{}, ""
	for _, a := range assignments {
		switch a.Key {
		case "ExecStart":
			command = a.Value
		case "Environment":
			for _, word := range words(a.Value) {
				name, value, _ := strings.Cut(word, "=")
				env[name] = value
			}
		case "EnvironmentFile":
			for line := range strings.Lines(f.read(strings.TrimPrefix(a.Value, "-"))) {
				if name, value, ok := strings.Cut(line, "="); ok && !strings.HasPrefix(name, "#") {
					fromFiles[strings.TrimSpace(name)] = strings.Join(words(value), " ")
				}
			}
		}
	}
	maps.Copy(env, fromFiles)
	command = cmp.Or(command, strings.Join(slices.Sorted(maps.Values(env)), " "))
	return words(os.Expand(command, func(name string) string { return env[name] })), env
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

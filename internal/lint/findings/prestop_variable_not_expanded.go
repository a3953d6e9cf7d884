package findings

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/podspec/shell"
)

var preStopVariableNotExpanded = rule{api.Rule{
	ID: "prestop-variable-not-expanded", Severity: api.Warning,
	Summary: "A preStop hook names a variable that nothing expands.",
	Detail:  "The kubelet expands `$(NAME)` in a container's command and args, but not in a hook. A program therefore gets the text as it is, and a shell takes it for a command. `$NAME` works only in a shell's script.",
}, func(s subject) (found []finding) {
	for c := range podspec.Containers(s.spec) {
		var words []string
		switch hook := podspec.PreStop(c); {
		case hook == nil || podspec.HookObstacle(s.spec, c) != "":
		case hook.Exec != nil:
			words = hook.Exec.Command
		case hook.HTTPGet != nil:
			words = []string{hook.HTTPGet.Host + hook.HTTPGet.Path}
		}
		text, inShell := shell.Unexpanded(words, func(name string) bool {
			return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name })
		})
		if text == "" {
			continue
		}
		f := finding{
			container: c.Name, field: "preStop", message: fmt.Sprintf("Its preStop hook has %s. The kubelet expands no variable in a hook, so the text arrives as it is.", text),
			remedy: remedy("Make it an exec hook that runs in a shell, and write the variable as:", "${"+strings.Trim(text, "$(){}")+"}"),
		}
		if inShell {
			f.message = fmt.Sprintf("Its preStop hook has %s. The kubelet expands no variable in a hook, so the shell looks for a command of that name.", text)
			f.remedy = remedy("Write the variable as:", "${"+strings.Trim(text, "$()")+"}")
		}
		found = append(found, f)
	}
	return found
}}

package findings

import (
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/podspec/shell"
)

var preStopCannotRun = rule{api.Rule{
	ID: "prestop-cannot-run", Severity: api.Error,
	Summary: "A preStop hook is bound to fail.",
	Detail: "The API server accepts hooks that cannot run: a tcpSocket hook, an httpGet to a port name that the container does not declare, and an httpGet without a host on the host network. " +
		"It also accepts a command with its arguments in one word, a shell without -c, a script that is split over several arguments, and a script with a syntax error. The kubelet then sends the stop signal without delay.",
}, func(s subject) (found []finding) {
	for c := range podspec.Containers(s.spec) {
		obstacle := podspec.HookObstacle(s.spec, c)
		if hook := podspec.PreStop(c); obstacle == "" && hook != nil && hook.Exec != nil {
			if why, _ := shell.SyntaxError(hook.Exec.Command); why != "" {
				found = append(found, finding{container: c.Name, field: "preStop", message: "The preStop hook ends early: " + why + ".", remedy: remedy("Mend the script. This checks it without running it:", "sh -n")})
			}
		}
		if obstacle == "" || podspec.MissingProgram(c) != "" {
			continue
		}
		f := finding{container: c.Name, field: "preStop", message: "The preStop hook fails at once: " + obstacle + "."}
		switch get := podspec.PreStop(c).HTTPGet; {
		case get == nil:
			f.remedy = s.sleepHook("Mend the hook or, for a delay, replace it with this one", c, shortestSleep)
		case s.spec.Spec.HostNetwork && get.Host == "":
			f.remedy = remedy("Add to the hook's httpGet:", "host: 127.0.0.1")
		default:
			f.remedy = remedy("Declare the port on the container, with its real number:", "ports:", "  - name: "+yamlText(get.Port.StrVal), "    containerPort: 8080")
		}
		found = append(found, f)
	}
	return found
}}

package findings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/podspec/shell"
	"github.com/winddown-dev/winddown/ordering"
)

// gracefulStops are the commands that only begin the graceful stop of a server which exits at once on SIGTERM.
var gracefulStops = []struct {
	// server has to be named by the container or its hook.
	server, command *regexp.Regexp
}{
	{regexp.MustCompile(`nginx|openresty`), regexp.MustCompile(`^(nginx|openresty) .*-s quit\b|` + kills("QUIT|3"))},
	{regexp.MustCompile(`apache|httpd`), regexp.MustCompile(`^(apache2?ctl|apache2|httpd) .*graceful-stop\b|` + kills("WINCH|28"))},
	{regexp.MustCompile(`php.?fpm|\bunicorn`), regexp.MustCompile(kills("QUIT|3"))},
	{regexp.MustCompile(`haproxy`), regexp.MustCompile(kills("USR1|10"))},
	{regexp.MustCompile(`envoy`), regexp.MustCompile(`^(curl|wget) .*/(drain_listeners|healthcheck/fail)\b`)},
}

func kills(signals string) string {
	return `^(p?kill|killall) (-s |--signal[ =]|-)(SIG)?(` + signals + `)\b`
}

var preStopDoesNotWait = rule{api.Rule{
	ID: "prestop-does-not-wait", Severity: api.Warning,
	Summary: "A preStop hook asks its server to quit and returns, so the stop signal cuts the server's drain short.",
	Detail: "A command such as `nginx -s quit` only begins a graceful stop. The kubelet sends SIGTERM as soon as the hook returns, and nginx, Apache httpd, PHP-FPM, Unicorn, HAProxy and Envoy then drop their open requests. " +
		"The official images of nginx, OpenResty, httpd, PHP and HAProxy are left alone, since their stop signal is the graceful one. An image that is built on one of them inherits that signal, which plan cannot see.",
}, func(s subject) (found []finding) {
	for c, role := range podspec.Containers(s.spec) {
		hook := podspec.PreStop(c)
		if role != ordering.Main || hook == nil || hook.Exec == nil || podspec.StopsGracefully(c) {
			continue
		}
		deafness, _ := podspec.AsPID1(c) // a server behind a deaf shell never gets the signal
		if command := shell.LastCommand(hook.Exec.Command); beginsGracefulStop(command, c) && !deafness.RunsOn() {
			found = append(found, finding{
				container: c.Name, field: "preStop",
				message: fmt.Sprintf("Its preStop hook returns as soon as it has run %q. Unless the image sets another stop signal, SIGTERM then cuts the open requests off.", command),
				remedy:  remedy("Run the hook in a shell, and end it with a wait as long as the slowest request. The wait is over as soon as the server exits:", "sleep 20"),
			})
		}
	}
	return found
}}

func beginsGracefulStop(command string, c *corev1.Container) bool {
	named := strings.Join(slices.Concat([]string{c.Name, c.Image}, c.Command, c.Args, podspec.PreStop(c).Exec.Command), " ")
	for _, stop := range gracefulStops {
		if stop.command.MatchString(command) && stop.server.MatchString(named) {
			return true
		}
	}
	return false
}

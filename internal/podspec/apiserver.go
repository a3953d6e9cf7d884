package podspec

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// EndWatchesFlag has a kube-apiserver end its clients' watches when it stops. It ends
// at least 200 a second, so the period is a limit and not a delay.
const EndWatchesFlag = "--shutdown-watch-termination-grace-period=10s"

// WatchWait is how long after its stop signal c waits for its clients to end their
// watches, which no kubelet or controller does. It is 0 unless c is a kube-apiserver
// that leaves them open, as it does by default.
func WatchWait(c *corev1.Container) time.Duration {
	words := slices.Concat(c.Command, c.Args)
	if !slices.ContainsFunc(words[:min(len(words), 2)], isAPIServer) { // it may follow a wrapper, such as go-runner
		return 0
	}
	wait, endsWatches, givesUp := time.Minute, false, false
	for i, word := range words {
		name, value, joined := strings.Cut(word, "=")
		if name == "--shutdown-send-retry-after" { // it then gives open connections only 2 s
			on, _ := strconv.ParseBool(value)
			givesUp = on || !joined
		}
		if !joined && i+1 < len(words) {
			value = words[i+1]
		}
		switch d, err := time.ParseDuration(value); {
		case name == "--shutdown-watch-termination-grace-period":
			endsWatches = err != nil || d > 0 // a $(VARIABLE) is taken to be set
		case name == "--request-timeout" && err == nil:
			wait = d
		}
	}
	if endsWatches || givesUp {
		return 0
	}
	return max(0, wait)
}

func isAPIServer(program string) bool {
	return path.Base(program) == "kube-apiserver" && !strings.HasPrefix(program, "-")
}

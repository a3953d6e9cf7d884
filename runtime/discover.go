package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var wellKnownSockets = []string{
	"/run/containerd/containerd.sock",
	"/run/k3s/containerd/containerd.sock",
	"/run/k0s/containerd.sock",
	"/var/snap/microk8s/common/run/containerd.sock",
	"/run/crio/crio.sock",
}

// Discover returns the runtime's endpoint. Like crictl, it takes the first of
// flag, $CONTAINER_RUNTIME_ENDPOINT and /etc/crictl.yaml. Failing those, it
// takes the one well-known socket that exists, and never guesses among several.
func Discover(flag string) (string, error) {
	if endpoint := cmp.Or(flag, os.Getenv("CONTAINER_RUNTIME_ENDPOINT")); endpoint != "" {
		return endpoint, nil
	}
	return discover("/etc/crictl.yaml", wellKnownSockets)
}

func discover(crictlConfig string, sockets []string) (string, error) {
	var config struct {
		Endpoint string `yaml:"runtime-endpoint"`
	}
	data, err := os.ReadFile(crictlConfig)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if err := yaml.Unmarshal(data, &config); err != nil {
		return "", fmt.Errorf("%s: %w", crictlConfig, err)
	}
	if config.Endpoint != "" {
		return config.Endpoint, nil
	}

	var found []string
	var seen []fs.FileInfo
	for _, path := range sockets {
		info, err := os.Stat(path)
		// One socket is often linked to from another's place.
		if err == nil && info.Mode().Type() == fs.ModeSocket && !slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
			found, seen = append(found, path), append(seen, info)
		}
	}
	switch len(found) {
	case 0:
		return "", fmt.Errorf("no container runtime at %s: name one with --runtime-endpoint", strings.Join(sockets, ", "))
	case 1:
		return "unix://" + found[0], nil
	default:
		return "", fmt.Errorf("several container runtimes, at %s: choose one with --runtime-endpoint", strings.Join(found, " and "))
	}
}

package kube

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/node/trust"
)

// CheckKubeconfig returns why the file at path cannot be read. It may be missing:
// a kubelet writes its own only once it has joined.
func CheckKubeconfig(path string) error {
	if err := trust.IfPresent(path); err != nil {
		return err
	}
	if _, err := clientcmd.LoadFromFile(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// RESTConfig uses a pod's service account if id names no kubeconfig.
func RESTConfig(id kubelet.Identity) (*rest.Config, error) {
	if id.Kubeconfig != "" {
		return loadTrusted(id.Kubeconfig)
	}
	config, err := rest.InClusterConfig()
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, errors.New("no kubeconfig was given or found")
	} else if err != nil {
		return nil, err
	}
	if id.APIServer == "" {
		reroute(config, id.Route)
	}
	config.Host = cmp.Or(id.APIServer, config.Host)
	return config, nil
}

// loadTrusted reads a kubeconfig. Whoever can write it, or a file that it names,
// chooses the server that winddown believes and the program that it runs.
func loadTrusted(kubeconfig string) (*rest.Config, error) {
	if err := trust.Path(kubeconfig); err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	if plugin := config.ExecProvider; plugin != nil {
		if plugin.Command, err = trustedPlugin(plugin.Command, plugin.Args); err != nil {
			return nil, err
		}
	}
	return config, trust.IfPresent(config.CAFile, config.CertFile, config.KeyFile, config.BearerTokenFile)
}

// trustedPlugin returns the path of command.
func trustedPlugin(command string, args []string) (string, error) {
	path, err := exec.LookPath(command)
	if err != nil {
		return "", err
	}
	files := []string{path}
	for _, arg := range args { // an interpreter's script is one of them
		if arg = arg[strings.Index(arg, "=")+1:]; filepath.IsAbs(arg) {
			files = append(files, arg)
		}
	}
	return path, trust.IfPresent(files...)
}

// reroute has config reach the server that a kubeconfig names, and takes none of
// its credentials. The Service's address depends on pods that a shutdown stops.
// It stays if there is no such file to read and trust.
func reroute(config *rest.Config, kubeconfig string) {
	if trust.Path(kubeconfig) != nil {
		return
	}
	file, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil || file.Contexts[file.CurrentContext] == nil {
		return
	}
	server := file.Clusters[file.Contexts[file.CurrentContext].Cluster]
	if server == nil {
		return
	}
	config.Host, config.ServerName = server.Server, server.TLSServerName
	authority := server.CertificateAuthorityData
	if path := server.CertificateAuthority; path != "" {
		// The file is the node's. Without it, the pod's own authority has to do.
		base := "/proc/1/root"
		if !filepath.IsAbs(path) {
			base = filepath.Dir(kubeconfig)
		}
		if path = filepath.Join(base, path); trust.Path(path) == nil {
			authority, _ = os.ReadFile(path)
		}
	}
	if len(authority) > 0 {
		config.CAFile, config.CAData = "", authority
	}
}

package kube

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/winddown-dev/winddown/internal/node/kubelet"
)

// CheckKubeconfig returns why the file at path cannot be read. It may be missing:
// a kubelet writes its own only once it has joined.
func CheckKubeconfig(path string) error {
	if _, err := clientcmd.LoadFromFile(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func restConfig(id kubelet.Identity) (*rest.Config, error) {
	if id.Kubeconfig != "" {
		return clientcmd.BuildConfigFromFlags("", id.Kubeconfig)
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

// reroute has config reach the server that a kubeconfig names, and takes none of
// its credentials. The Service's address depends on pods that a shutdown stops.
// It stays if there is no such file to read.
func reroute(config *rest.Config, kubeconfig string) {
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
		authority, _ = os.ReadFile(filepath.Join(base, path))
	}
	if len(authority) > 0 {
		config.CAFile, config.CAData = "", authority
	}
}

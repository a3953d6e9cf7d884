package kube

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/winddown-dev/winddown/internal/node/trust"
)

// ErrCannotEvict matches when an agent in a pod has no credentials to evict with.
var ErrCannotEvict = errors.New("an agent in a pod evicts with the kubelet's credentials")

// nodeRoot is the part of a path that leads from a pod to the kubelet's root.
var nodeRoot = regexp.MustCompile(`^/proc/\d+/root`)

// evictor returns the connection for evictions. An eviction does not show its pod
// to an admission policy, so the account that agents in pods share may not evict.
// The API server holds a kubelet to its own node's pods.
func (c *Client) evictor() (server, error) {
	a, err := c.connect()
	if err != nil {
		return server{}, err
	} else if a.identity.PodUID == "" || a.identity.Kubeconfig != "" {
		return a.server, nil
	}
	// The files are read each time, as the kubelet rotates its certificate.
	// client-go keeps the connection for as long as they stay the same.
	config, err := borrowCredentials(nodeRoot.FindString(a.identity.Route), a.identity.Route)
	if err != nil {
		return server{}, fmt.Errorf("%w: %w", ErrCannotEvict, err)
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return listener{c, next} })
	s, err := newServer(config)
	if err != nil {
		return server{}, fmt.Errorf("%w: %w", ErrCannotEvict, err)
	}
	return s, nil
}

// borrowCredentials reads a kubeconfig that lies below root, and the files that it
// names, as a process with that root would.
func borrowCredentials(root, kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		return nil, errors.New("the kubelet's kubeconfig was not found")
	}
	kubeconfig = strings.TrimPrefix(kubeconfig, root)
	var failed error
	read := func(inline []byte, path string) []byte {
		if len(inline) > 0 || path == "" || failed != nil {
			return inline
		} else if !filepath.IsAbs(path) {
			path = filepath.Dir(kubeconfig) + "/" + path
		}
		if path, failed = trust.Resolve(root+"/", path); failed == nil {
			inline, failed = os.ReadFile(path)
		}
		return inline
	}
	file, err := clientcmd.Load(read(nil, kubeconfig))
	if err := errors.Join(failed, err); err != nil {
		return nil, err
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil || file.Clusters[current.Cluster] == nil || file.AuthInfos[current.AuthInfo] == nil {
		return nil, fmt.Errorf("%s has no current context with a cluster and a user", kubeconfig)
	}
	cluster, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	if user.Exec != nil || user.AuthProvider != nil {
		return nil, fmt.Errorf("%s gets them from a plugin, which a pod cannot run: install winddown's systemd unit instead", kubeconfig)
	}
	config := &rest.Config{
		Host: cluster.Server, BearerToken: strings.TrimSpace(string(read([]byte(user.Token), user.TokenFile))),
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: cluster.TLSServerName, Insecure: cluster.InsecureSkipTLSVerify,
			CAData:   read(cluster.CertificateAuthorityData, cluster.CertificateAuthority),
			CertData: read(user.ClientCertificateData, user.ClientCertificate),
			KeyData:  read(user.ClientKeyData, user.ClientKey),
		},
	}
	return config, failed
}

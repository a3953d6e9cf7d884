package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/winddown-dev/winddown/internal/node/trust"
)

// nodeRoot is the part of a path that leads from a pod to the kubelet's root.
var nodeRoot = regexp.MustCompile(`^/proc/\d+/root`)

// evictor returns the connection for evictions. An eviction does not show its pod
// to an admission policy, so the account that agents in pods share may not evict.
// The API server holds a kubelet to its own node's pods.
func (c *Client) evictor(ctx context.Context) (evictor API, _ error) {
	a, err := c.connect()
	if err != nil {
		return API{}, err
	} else if a.identity.PodUID == "" || a.identity.Kubeconfig != "" {
		return a.API, nil
	}
	// The files are read each time, as the kubelet rotates its certificate.
	// client-go keeps the connection for as long as they stay the same.
	config, err := borrowCredentials(nodeRoot.FindString(a.identity.Route), a.identity.Route)
	if err == nil {
		err = awaitPlugin(ctx, config)
	}
	if err == nil {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return listener{c, next} })
		evictor, err = newAPI(config, a.Node)
	}
	if err != nil {
		return API{}, fmt.Errorf("%w, as an agent in a pod needs the kubelet's credentials for that: %v", ErrNeverEvicts, err) //nolint:errorlint // it must not match as an outage
	}
	return evictor, nil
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
	config := &rest.Config{
		Host: cluster.Server, BearerToken: strings.TrimSpace(string(read([]byte(user.Token), user.TokenFile))),
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: cluster.TLSServerName, Insecure: cluster.InsecureSkipTLSVerify,
			CAData:   read(cluster.CertificateAuthorityData, cluster.CertificateAuthority),
			CertData: read(user.ClientCertificateData, user.ClientCertificate),
			KeyData:  read(user.ClientKeyData, user.ClientKey),
		},
	}
	if plugin := user.Exec; plugin != nil {
		if strings.Contains(plugin.Command, "/") && !filepath.IsAbs(plugin.Command) {
			plugin.Command = filepath.Join(filepath.Dir(kubeconfig), plugin.Command)
		}
		plugin.Command, plugin.Args = "/proc/self/exe", append([]string{PluginCommand, root + "/", plugin.Command}, plugin.Args...)
		plugin.InteractiveMode, config.ExecProvider = clientcmdapi.NeverExecInteractiveMode, plugin
	}
	return config, failed
}

// PluginCommand is the hidden command of winddown's that calls [ExecPlugin].
const PluginCommand = "credential-plugin"

// ExecPlugin turns this process into the kubelet's credential plugin, as on EKS and GKE. The
// plugin and what it needs are on the node, so the node's root becomes the process's own.
func ExecPlugin(root, command string, args []string) error {
	if err := errors.Join(syscall.Chroot(root), os.Chdir("/"), os.Setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")); err != nil {
		return fmt.Errorf("enter the node's root, which takes CAP_SYS_CHROOT: %w", err)
	}
	path, err := trustedPlugin(command, args)
	if err != nil {
		return err
	}
	return syscall.Exec(path, append([]string{command}, args...), os.Environ()) //nolint:gosec // only root can have named it
}

package kube

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestAPodTakesTheKubeletsRouteAndNotItsCredentials(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ca.crt"), []byte("the node's"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kubelet.conf"), []byte(`{"current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}], "users": [{"name": "u", "user": {"token": "the kubelet's"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://api.test:6443", "certificate-authority": "ca.crt"}}]}`), 0o600))
	service := rest.Config{Host: "https://10.96.0.1:443", BearerToken: "the pod's", TLSClientConfig: rest.TLSClientConfig{CAFile: "pod.crt"}}

	config := service
	reroute(&config, filepath.Join(dir, "missing"))
	assert.Equal(t, service, config)
	reroute(&config, filepath.Join(dir, "kubelet.conf"))
	assert.Equal(t, rest.Config{Host: "https://api.test:6443", BearerToken: "the pod's", TLSClientConfig: rest.TLSClientConfig{CAData: []byte("the node's")}}, config)
}

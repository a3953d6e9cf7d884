package kube

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPodReadsTheKubeletsCredentialsInTheNodesRoot(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.Mkdir(root+"/pki", 0o700))
	require.NoError(t, os.WriteFile(root+"/pki/dated.pem", []byte("pair"), 0o600))
	require.NoError(t, os.WriteFile(root+"/pki/token", []byte("secret\n"), 0o600))
	require.NoError(t, os.Symlink("/pki/dated.pem", root+"/pki/current.pem"))
	kubeconfig := filepath.Join(root, "kubelet.conf")
	use := func(user string) {
		require.NoError(t, os.Rename(writeKubeconfig(t, "https://api.test", user), kubeconfig))
	}

	use(`"client-certificate": "/pki/current.pem", "client-key": "pki/current.pem", "tokenFile": "/pki/token"`)
	config, err := borrowCredentials(root, kubeconfig)
	require.NoError(t, err)
	assert.Equal(t, "https://api.test pair pair secret", fmt.Sprintf("%s %s %s %s", config.Host, config.CertData, config.KeyData, config.BearerToken))

	for user, problem := range map[string]string{
		`"tokenFile": "/pki/missing"`: "no such file",
	} {
		use(user)
		_, err = borrowCredentials(root, kubeconfig)
		require.ErrorContains(t, err, problem)
	}
	use(`"exec": {"command": "aws", "args": ["eks", "get-token"]}`)
	config, err = borrowCredentials(root, kubeconfig)
	require.NoError(t, err)
	assert.Equal(t, []string{PluginCommand, root + "/", "aws", "eks", "get-token"}, config.ExecProvider.Args)

	_, err = borrowCredentials("", "")
	assert.ErrorContains(t, err, "was not found")
}

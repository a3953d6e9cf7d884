package kube

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/node/trust"
)

func writeKubeconfig(t *testing.T, server, user string) string {
	path := t.TempDir() + "/kubeconfig"
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q}}], "users": [{"name": "u", "user": {%s}}]}`, server, user), 0o600))
	return path
}

func TestACertificateNamesItsNodeWithoutAServer(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "system:node:n7"}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	data := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY"}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	name, err := nodeNameOf(t.Context(), &rest.Config{TLSClientConfig: rest.TLSClientConfig{CertData: data}})
	require.NoError(t, err)
	assert.Equal(t, "n7", name)
}

func TestCheckCredentials(t *testing.T) {
	for _, c := range []struct {
		user         string
		review, node int
		problem      string
	}{
		{"system:node:n1", 201, 200, ""},
		{"admin", 201, 200, ""},
		{"", 404, 200, ""},
		{"system:node:n2", 201, 200, `those of node "n2"`},
		{"", 401, 401, "401 Unauthorized"},
		{"admin", 201, 404, `get node "n1": the API server answers 404`},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(map[string]int{"/apis/authentication.k8s.io/v1/selfsubjectreviews": c.review, "/api/v1/nodes/n1": c.node}[r.URL.Path])
			fmt.Fprintf(w, `{"status": {"userInfo": {"username": %q}}}`, c.user)
		}))
		id := kubelet.Identity{NodeName: "n1", Kubeconfig: writeKubeconfig(t, server.URL, "")}
		client := New(func() kubelet.Identity { return id })
		if err := client.CheckCredentials(t.Context()); c.problem == "" {
			require.NoError(t, err, c)
		} else {
			require.ErrorContains(t, err, c.problem)
		}
		server.Close()
		assert.ErrorIs(t, client.CheckCredentials(t.Context()), ErrUnreachable)
	}
}

func TestRootUsesNoFileOfAKubeconfigThatOthersCanWrite(t *testing.T) {
	const plugin = `"exec": {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", `
	file := t.TempDir() + "/file"
	require.NoError(t, os.WriteFile(file, []byte("text"), 0o700))
	for _, user := range []string{`"tokenFile": %q`, `"client-certificate": %[1]q, "client-key": %[1]q`, plugin + `"command": %q}`, plugin + `"command": "sh", "args": [%q]}`} {
		id := kubelet.Identity{Kubeconfig: writeKubeconfig(t, "https://api.test", fmt.Sprintf(user, file))}
		require.NoError(t, os.Chmod(file, 0o700))
		_, err := RESTConfig(id)
		require.NoError(t, err, user)
		require.NoError(t, os.Chmod(file, 0o777))
		_, err = RESTConfig(id)
		assert.Equal(t, os.Geteuid() == 0, errors.Is(err, trust.ErrUntrusted), user)
	}
}

package main

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newJob has binaries that hold only the name of their architecture.
func newJob(t *testing.T, image string) (j job, binaries []binary) {
	source, err := filepath.Abs("../..")
	require.NoError(t, err)
	j = job{source: source, out: t.TempDir(), scratch: t.TempDir()}
	j.image, err = parseImageName(image)
	require.NoError(t, err)
	for _, arch := range []string{"amd64", "arm64"} {
		b := binary{unversioned, arch, filepath.Join(j.scratch, arch)}
		require.NoError(t, os.WriteFile(b.path, []byte(arch), 0o600))
		binaries = append(binaries, b)
	}
	return j, binaries
}

func bytesOf(t *testing.T, a artifact) []byte {
	var data bytes.Buffer
	require.NoError(t, a.write(&data))
	return data.Bytes()
}

func fileInTar(t *testing.T, r io.Reader, path string) []byte {
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		require.NoError(t, err, path)
		if header.Name == path {
			content, err := io.ReadAll(archive)
			require.NoError(t, err)
			return content
		}
	}
}

func TestTheArchiveHasTheNameThatARuntimeLooksFor(t *testing.T) {
	for given, want := range map[string]string{
		"winddown:dev":                     "docker.io/library/winddown:dev",
		"team/winddown":                    "docker.io/team/winddown:latest",
		"localhost/winddown:1":             "localhost/winddown:1",
		"registry.example:5000/winddown:1": "registry.example:5000/winddown:1",
	} {
		j, binaries := newJob(t, given)
		var index v1.IndexManifest
		require.NoError(t, json.Unmarshal(fileInTar(t, bytes.NewReader(bytesOf(t, j.imageArchive(binaries))), "index.json"), &index))
		require.Len(t, index.Manifests, 1)
		assert.Equal(t, want, index.Manifests[0].Annotations["io.containerd.image.name"])
	}
	for _, bad := range []string{"", "Winddown", "winddown:v1+dirty", fmt.Sprintf("winddown@sha256:%064d", 0)} {
		_, err := parseImageName(bad)
		assert.Error(t, err, bad)
	}
}

func TestPushWithTheUsersCredentials(t *testing.T) {
	inMemory := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "user" || password != "secret" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		inMemory.ServeHTTP(w, r)
	}))
	defer server.Close()
	host, config := server.Listener.Addr().String(), t.TempDir()
	t.Setenv("DOCKER_CONFIG", config)
	j, binaries := newJob(t, host+"/winddown:1")
	push := func(password string) error {
		login := fmt.Appendf(nil, `{"auths": {%q: {"username": "user", "password": %q}}}`, host, password)
		require.NoError(t, os.WriteFile(filepath.Join(config, "config.json"), login, 0o600))
		return j.pushImage(binaries)
	}
	require.ErrorContains(t, push("wrong"), "401")
	require.NoError(t, push("secret"))

	tag, err := name.NewTag(j.image.String())
	require.NoError(t, err)
	for _, b := range binaries {
		image, err := remote.Image(tag, remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: b.arch}))
		require.NoError(t, err)
		file, err := image.ConfigFile()
		require.NoError(t, err)
		assert.Equal(t, b.arch, file.Architecture)
		assert.Equal(t, "65532:65532", file.Config.User)
		root := mutate.Extract(image)
		assert.Equal(t, b.arch, string(fileInTar(t, root, file.Config.Entrypoint[0][1:])))
		require.NoError(t, root.Close())
	}
}

func TestTheDockerfileIsInStep(t *testing.T) {
	j, binaries := newJob(t, "winddown:dev")
	dockerfile, err := os.ReadFile(filepath.Join(j.source, "Dockerfile"))
	require.NoError(t, err)
	image, err := imageOf(binaries[0])
	require.NoError(t, err)
	file, err := image.ConfigFile()
	require.NoError(t, err)

	c := file.Config
	assert.Contains(t, string(dockerfile), fmt.Sprintf("USER %s\nENV %s\nENTRYPOINT %q\n", c.User, c.Env[0], c.Entrypoint))
	delete(c.Labels, "org.opencontainers.image.version")
	for key, value := range c.Labels {
		assert.Contains(t, string(dockerfile), fmt.Sprintf("%s=%q", key, value))
	}
}

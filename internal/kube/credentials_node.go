package kube

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/winddown-dev/winddown/internal/node/kubelet"
)

// NodeNameOf returns the node that id's credentials belong to, or "" if they are no
// node's. It asks the API server only where there is no client certificate to read.
func NodeNameOf(ctx context.Context, id kubelet.Identity) (string, error) {
	config, err := RESTConfig(id)
	if err != nil {
		return "", err
	} else if err := awaitPlugin(ctx, config); err != nil {
		return "", err
	}
	return nodeNameOf(ctx, config)
}

func nodeNameOf(ctx context.Context, config *rest.Config) (string, error) {
	data := config.CertData
	if len(data) == 0 {
		data, _ = os.ReadFile(config.CertFile) // without one, the server has to tell
	}
	for block, more := pem.Decode(data); block != nil; block, more = pem.Decode(more) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil { // the key may come first
			return nodeOfUser(certificate.Subject.CommonName), nil
		}
	}
	var review struct {
		Status struct {
			UserInfo struct {
				Username string
				Extra    map[string][]string
			}
		}
	}
	status, err := ask(ctx, config, http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews",
		`{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}`, &review)
	if status == http.StatusNotFound || status == http.StatusForbidden { // before Kubernetes 1.28, or not allowed
		return "", nil
	}
	user := review.Status.UserInfo // a pod's token names its node
	return cmp.Or(nodeOfUser(user.Username), strings.Join(user.Extra["authentication.kubernetes.io/node-name"], "")), err
}

func nodeOfUser(user string) string {
	if name, ok := strings.CutPrefix(user, "system:node:"); ok {
		return name
	}
	return ""
}

// CheckCredentials returns nil if the API server accepts the credentials, and they
// serve for this node's name. The error matches ErrUnreachable if it could not be asked.
func (c *Client) CheckCredentials(ctx context.Context) error {
	id := c.identity()
	config, err := RESTConfig(id)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	} else if err := awaitPlugin(ctx, config); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	owner, err := nodeNameOf(ctx, config)
	if err != nil {
		return err
	} else if owner != "" && owner != id.NodeName {
		return fmt.Errorf("the credentials are those of node %q, and this node is taken to be %q: check --node-name", owner, id.NodeName)
	}
	status, err := ask(ctx, config, http.MethodGet, "/api/v1/nodes/"+id.NodeName, "", &struct{}{})
	if err == nil || (status == http.StatusForbidden && id.PodUID != "" && owner != "") { // an observing pod may read no Node
		return nil
	}
	return fmt.Errorf("get node %q: %w", id.NodeName, err)
}

// ask makes one request without a Client, which needs the node's name first.
func ask[T any](ctx context.Context, config *rest.Config, method, path, body string, answer *T) (status int, err error) {
	client, err := rest.HTTPClientFor(config)
	server, _, badServer := rest.DefaultServerUrlFor(config)
	if err := errors.Join(err, badServer); err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, method, server.JoinPath(path).String(), strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return response.StatusCode, fmt.Errorf("the API server answers %s", response.Status)
	}
	return response.StatusCode, json.NewDecoder(response.Body).Decode(answer)
}

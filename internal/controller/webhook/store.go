package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"net/url"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// tokenPrefix tells the token from any other part of a webhook's path.
const tokenPrefix = "token-"

// Stored is the guard's place in a cluster: a ValidatingWebhookConfiguration,
// and a Secret of the same name.
type Stored struct {
	// Client reads from the API server, and not from a cache.
	Client          client.Client
	Namespace, Name string
}

// Hosts returns the names by which the API server calls the guard.
func (w Stored) Hosts(ctx context.Context) (hosts []string, err error) {
	err = w.update(ctx, func(c *admissionv1.WebhookClientConfig) bool {
		if c.Service != nil {
			hosts = append(hosts, c.Service.Name+"."+c.Service.Namespace+".svc")
		} else if u, err := url.Parse(*c.URL); err == nil {
			hosts = append(hosts, u.Hostname())
		}
		return false
	})
	return hosts, err
}

// Trust has the API server trust these certificates and no others, and end the path that
// it calls with token.
func (w Stored) Trust(ctx context.Context, bundle []byte, token string) error {
	return w.update(ctx, func(c *admissionv1.WebhookClientConfig) bool {
		address := c.URL
		if c.Service != nil {
			c.Service.Path = cmp.Or(c.Service.Path, new(""))
			address = c.Service.Path
		}
		base, _, _ := strings.Cut(*address, "/"+tokenPrefix)
		wanted := strings.TrimSuffix(base, "/") + "/" + token
		changed := *address != wanted || !bytes.Equal(c.CABundle, bundle)
		*address, c.CABundle = wanted, bundle
		return changed
	})
}

// Keys stores what renew makes of the stored keys, and returns that. It fails if
// another replica has stored its own meanwhile.
func (w Stored) Keys(ctx context.Context, renew func(stored []byte) ([]byte, error)) ([]byte, error) {
	return w.keep(ctx, "certificates.pem", renew)
}

// Token returns the secret that all replicas share with the API server.
func (w Stored) Token(ctx context.Context) (string, error) {
	token, err := w.keep(ctx, "token", func(stored []byte) ([]byte, error) {
		return []byte(cmp.Or(string(stored), tokenPrefix+strings.ToLower(rand.Text()))), nil
	})
	return string(token), err
}

func (w Stored) keep(ctx context.Context, key string, renew func(stored []byte) ([]byte, error)) ([]byte, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, w.Client, secret, func() (err error) {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[key], err = renew(secret.Data[key])
		return err
	})
	return secret.Data[key], err
}

func (w Stored) update(ctx context.Context, change func(*admissionv1.WebhookClientConfig) bool) error {
	var config admissionv1.ValidatingWebhookConfiguration
	if err := w.Client.Get(ctx, client.ObjectKey{Name: w.Name}, &config); err != nil {
		return err
	}
	changed := false
	for i := range config.Webhooks {
		changed = change(&config.Webhooks[i].ClientConfig) || changed
	}
	if !changed {
		return nil
	}
	return w.Client.Update(ctx, &config)
}

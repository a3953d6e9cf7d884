package kube

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"net/url"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// tokenPrefix tells the token from any other part of a webhook's path.
const tokenPrefix = "token-"

// Webhook is the guard's place in a cluster: a ValidatingWebhookConfiguration,
// and a Secret of the same name.
type Webhook struct {
	Client          *Client
	Namespace, Name string
}

// Hosts returns the names by which the API server calls the guard.
func (w Webhook) Hosts(ctx context.Context) (hosts []string, err error) {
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
func (w Webhook) Trust(ctx context.Context, bundle []byte, token string) error {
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

func (w Webhook) update(ctx context.Context, change func(*admissionv1.WebhookClientConfig) bool) error {
	return w.Client.call(ctx, func(ctx context.Context, a *connection) error {
		configs := resourceAt[admissionv1.ValidatingWebhookConfiguration, admissionv1.ValidatingWebhookConfigurationList](
			a.server, "apis/admissionregistration.k8s.io/v1", "", "validatingwebhookconfigurations")
		config, err := configs.Get(ctx, w.Name)
		if err != nil {
			return err
		}
		changed := false
		for i := range config.Webhooks {
			changed = change(&config.Webhooks[i].ClientConfig) || changed
		}
		if changed {
			_, err = configs.Update(ctx, w.Name, config)
		}
		return err
	})
}

// Keys stores what renew makes of the stored keys, and returns that. It fails if
// another replica has stored its own meanwhile.
func (w Webhook) Keys(ctx context.Context, renew func(stored []byte) ([]byte, error)) ([]byte, error) {
	return w.keep(ctx, "certificates.pem", renew)
}

// Token returns the secret that all replicas share with the API server.
func (w Webhook) Token(ctx context.Context) (string, error) {
	token, err := w.keep(ctx, "token", func(stored []byte) ([]byte, error) {
		return []byte(cmp.Or(string(stored), tokenPrefix+strings.ToLower(rand.Text()))), nil
	})
	return string(token), err
}

func (w Webhook) keep(ctx context.Context, key string, renew func(stored []byte) ([]byte, error)) (value []byte, err error) {
	err = w.Client.call(ctx, func(ctx context.Context, a *connection) error {
		secrets := resourceAt[corev1.Secret, corev1.SecretList](a.server, "api/v1", w.Namespace, "secrets")
		secret, err := secrets.Get(ctx, w.Name)
		if apierrors.IsNotFound(err) {
			secret, err = secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: w.Name}})
		}
		if err != nil {
			return err
		}
		if value, err = renew(secret.Data[key]); err != nil || bytes.Equal(value, secret.Data[key]) {
			return err
		} else if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[key] = value
		_, err = secrets.Update(ctx, w.Name, secret)
		return err
	})
	return value, err
}

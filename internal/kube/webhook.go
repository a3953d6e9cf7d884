package kube

import (
	"bytes"
	"context"
	"net/url"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const secretKey = "certificates.pem"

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

// Trust has the API server trust these certificates, and no others.
func (w Webhook) Trust(ctx context.Context, bundle []byte) error {
	return w.update(ctx, func(c *admissionv1.WebhookClientConfig) (changed bool) {
		changed, c.CABundle = !bytes.Equal(c.CABundle, bundle), bundle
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
func (w Webhook) Keys(ctx context.Context, renew func(stored []byte) ([]byte, error)) (keys []byte, err error) {
	err = w.Client.call(ctx, func(ctx context.Context, a *connection) error {
		secrets := resourceAt[corev1.Secret, corev1.SecretList](a.server, "api/v1", w.Namespace, "secrets")
		secret, err := secrets.Get(ctx, w.Name)
		if apierrors.IsNotFound(err) {
			secret, err = secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: w.Name}})
		}
		if err != nil {
			return err
		}
		if keys, err = renew(secret.Data[secretKey]); err != nil || bytes.Equal(keys, secret.Data[secretKey]) {
			return err
		}
		secret.Data = map[string][]byte{secretKey: keys}
		_, err = secrets.Update(ctx, w.Name, secret)
		return err
	})
	return keys, err
}

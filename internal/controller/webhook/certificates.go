package webhook

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/problem"
)

const (
	lifetime = 90 * 24 * time.Hour
	// overlap is how long before its end a certificate gets a successor. It is
	// served for half of that, so every API server trusts the new one in time.
	overlap       = 30 * 24 * time.Hour
	renewInterval = time.Minute
	retryInterval = 2 * time.Second
)

// Store is where all replicas keep the keys. See [Stored].
type Store interface {
	Hosts(ctx context.Context) ([]string, error)
	Keys(ctx context.Context, renew func(stored []byte) ([]byte, error)) ([]byte, error)
	Token(ctx context.Context) (string, error)
	Trust(ctx context.Context, bundle []byte, token string) error
}

// Certificates creates and rotates the guard's, each signed by itself. It also keeps the
// token by which the guard knows the API server, which by default has no client certificate.
type Certificates struct {
	Store Store
	Log   *zap.Logger

	current atomic.Pointer[tls.Certificate]
	token   atomic.Pointer[string]
}

// OnlyAPIServer passes a request on if its path ends with the token.
func (c *Certificates) OnlyAPIServer(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token := c.token.Load(); token == nil || subtle.ConstantTimeCompare([]byte(path.Base(r.URL.Path)), []byte(*token)) != 1 {
			http.Error(w, "the guard answers only the API server", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Get is for [tls.Config].
func (c *Certificates) Get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if current := c.current.Load(); current != nil {
		return current, nil
	}
	return nil, errors.New("the guard has no certificate yet")
}

// Run keeps them current until ctx ends.
func (c *Certificates) Run(ctx context.Context) {
	problems := problem.Log{Logger: c.Log, Failed: "cannot renew the guard's certificate", Recovered: "renewed the guard's certificate"}
	for wait := time.Duration(0); clock.Sleep(ctx, wait); {
		err := c.renew(ctx)
		if wait = renewInterval; err != nil {
			wait = retryInterval
		}
		if ctx.Err() == nil {
			problems.Note(err)
		}
	}
}

func (c *Certificates) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, renewInterval)
	defer cancel()
	hosts, err := c.Store.Hosts(ctx)
	if err != nil {
		return err
	}
	token, err := c.Store.Token(ctx)
	if err != nil {
		return err
	}
	c.token.Store(&token)
	var pairs []pair
	if _, err := c.Store.Keys(ctx, func(stored []byte) ([]byte, error) {
		pairs = slices.DeleteFunc(decode(stored), func(p pair) bool {
			return !p.lasts(0) || slices.ContainsFunc(hosts, func(host string) bool { return p.Leaf.VerifyHostname(host) != nil })
		})
		if !slices.ContainsFunc(pairs, func(p pair) bool { return p.lasts(overlap) }) {
			fresh, err := generate(hosts)
			if err != nil {
				return nil, err
			}
			pairs = append(pairs, decode(fresh)...)
		}
		var keys []byte
		for _, p := range pairs {
			keys = slices.Concat(keys, p.certPEM, p.keyPEM)
		}
		return keys, nil
	}); err != nil {
		return err
	}
	var bundle []byte
	for _, p := range pairs {
		bundle = append(bundle, p.certPEM...)
	}
	c.current.Store(&pairs[slices.IndexFunc(pairs, func(p pair) bool { return p.lasts(overlap / 2) })].Certificate)
	return c.Store.Trust(ctx, bundle, token)
}

type pair struct {
	tls.Certificate
	certPEM, keyPEM []byte
}

func (p pair) lasts(d time.Duration) bool { return time.Until(p.Leaf.NotAfter) > d }

// decode passes over what is no certificate followed by its key.
func decode(text []byte) (pairs []pair) {
	var previous []byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		encoded := pem.EncodeToMemory(block)
		if certificate, err := tls.X509KeyPair(previous, encoded); err == nil {
			pairs = append(pairs, pair{certificate, previous, encoded})
		}
		previous = encoded
	}
	return pairs
}

func generate(hosts []string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "winddown guard"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return bytes.Join([][]byte{
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}, nil), errors.Join(certErr, keyErr)
}

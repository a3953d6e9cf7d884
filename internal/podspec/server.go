package podspec

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

var (
	// closingImages and closingPrograms are the web servers and proxies that stop accepting at their stop signal.
	closingImages = []string{
		"library/nginx", "*/nginx-unprivileged", "bitnami*/nginx", "openresty/openresty", "library/httpd", "bitnami*/apache", "library/haproxy", "library/caddy",
		"library/traefik", "library/tomcat", "library/wordpress", "library/drupal", "envoyproxy/envoy*",
	}
	closingPrograms = []string{"nginx", "httpd", "httpd-foreground", "apache2-foreground", "haproxy", "caddy", "traefik", "envoy", "gunicorn", "uvicorn", "hypercorn", "puma"}
	// storeImages keep their clients' connections for long, so those break whenever they stop.
	storeImages = []string{"mysql", "mariadb", "postgres", "postgresql", "mongo", "mongodb", "redis", "valkey", "memcached", "rabbitmq", "etcd", "zookeeper", "kafka", "cassandra"}
)

// ClosesAtItsSignal reports whether c is known to refuse new requests from its stop signal on.
func ClosesAtItsSignal(c *corev1.Container) bool {
	if command := Command(c); len(command) > 0 {
		return slices.Contains(closingPrograms, path.Base(command[0]))
	}
	return parseImage(c.Image).is(closingImages...)
}

// IsDataStore reports whether c is a well-known database, cache or broker.
func IsDataStore(c *corev1.Container) bool { return slices.Contains(storeImages, ImageName(c.Image)) }

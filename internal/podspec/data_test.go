package podspec

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestWhatHoldsAPodOnItsNode(t *testing.T) {
	const emptyDir, hostPath = "name: v, emptyDir: {}", "name: v, hostPath: {path: /var/lib/app}"
	for name, tt := range map[string]struct {
		volume, mount, annotations string
		held                       bool
	}{
		"an emptyDir":             {emptyDir, "mountPath: /data", "", true},
		"a database's log":        {emptyDir, "mountPath: /var/lib/zookeeper/log", "", true},
		"a look-alike of /tmp":    {emptyDir, "mountPath: /tmpl", "", true},
		"an ephemeral claim":      {"name: v, ephemeral: {}", "mountPath: /data", "", true},
		"a host path":             {hostPath, "mountPath: /tmp", "", true},
		"a local claim":           {"name: v, persistentVolumeClaim: {claimName: local}", "mountPath: /tmp", SafeToEvict + `: "true"`, true},
		"a claim that is unread":  {"name: v, persistentVolumeClaim: {claimName: unread}", "mountPath: /data", "", true},
		"another volume given up": {emptyDir, "mountPath: /data", SafeToEvictVolumes + ": vv", true},
		"temporary files":         {emptyDir, "mountPath: /tmp/", "", false},
		"a cache":                 {emptyDir, "mountPath: /app/.cache", "", false},
		"logs":                    {emptyDir, "mountPath: /opt/app/logs", "", false},
		"generated config":        {emptyDir, "mountPath: /etc/nginx", "", false},
		"memory":                  {"name: v, emptyDir: {medium: Memory}", "mountPath: /data", "", false},
		"what it only reads":      {hostPath, "mountPath: /data, readOnly: true", "", false},
		"the system's directory":  {"name: v, hostPath: {path: /var/run/docker.sock}", "mountPath: /s", "", false},
		"a mesh's":                {"name: istio-data, emptyDir: {}", "mountPath: /var/lib/istio/data", "", false},
		"a network claim":         {"name: v, persistentVolumeClaim: {claimName: remote}", "mountPath: /data", "", false},
		"replace: first":          {hostPath, "mountPath: /data", "winddown.dev/replace: first", false},
		"safe to evict":           {emptyDir, "mountPath: /data", SafeToEvict + `: "true"`, false},
		"this volume given up":    {emptyDir, "mountPath: /data", SafeToEvictVolumes + `: "w, v"`, false},
	} {
		t.Run(name, func(t *testing.T) {
			var pod corev1.Pod
			require.NoError(t, yaml.UnmarshalStrict(fmt.Appendf(nil,
				"{metadata: {annotations: {%s}}, spec: {volumes: [{%s}], containers: [{name: c, volumeMounts: [{%s}]}]}}", tt.annotations, tt.volume, tt.mount), &pod))
			pod.Spec.Containers[0].VolumeMounts[0].Name = pod.Spec.Volumes[0].Name
			why := WhyHeld(&pod, func(claim string) (bool, error) {
				return claim == "local", map[string]error{"unread": errors.New("forbidden")}[claim]
			})
			if tt.held {
				assert.Contains(t, why, "volume v ")
			} else {
				assert.Empty(t, why)
			}
		})
	}
}

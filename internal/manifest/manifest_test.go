package manifest

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

const template = `{spec: {containers: [{name: app}]}}`

func load(text string) (*Set, error) {
	return Load(Input{Paths: []string{"-"}, Stdin: strings.NewReader(text)})
}

func TestEveryShapeOfWorkload(t *testing.T) {
	set, err := load(`
{kind: CronJob, metadata: {name: cron}, spec: {jobTemplate: {spec: {template: ` + template + `}}}}
---
{kind: Rollout, metadata: {name: custom, namespace: shop}, spec: {template: ` + template + `}}
---
{kind: PodList, items: [{metadata: {generateName: item-}, spec: {containers: [{name: app}]}}]}
---
[{kind: Deployment, metadata: {name: web}, spec: {template: ` + template + `}}, {kind: ConfigMap}]
---
{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: knative}, spec: {template: {spec: {containers: [{image: unnamed}]}}}}
---
{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: deep}, spec: {jobTargetRef: {template: ` + template + `}}}
---
{kind: RayCluster, metadata: {name: ray}, spec: {head: {template: ` + template + `}, groups: [{groupName: gpu, podTemplate: ` + template + `}]}}
---
{kind: ClusterPolicy, metadata: {name: policy}, spec: {rules: [{pattern: {spec: {template: ` + template + `}}}]}}
---
{kind: ReplicaSet, metadata: {name: web-5d4f, ownerReferences: [{kind: Deployment, name: web, controller: true}]}, spec: {template: ` + template + `}}
`)
	require.NoError(t, err)
	var got []string
	for _, p := range set.Pods {
		got = append(got, fmt.Sprintf("%s:%d %s %s", p.File, p.Line, podspec.Key(p.Pod), podspec.Owner(p.Pod)))
	}
	assert.Equal(t, []string{
		"stdin:2 default/cron Job", "stdin:4 shop/custom Rollout", "stdin:6 default/item- ", "stdin:8 default/web ReplicaSet",
		"stdin:10 default/knative Service", "stdin:12 default/deep Job", "stdin:14 default/ray-head RayCluster", "stdin:14 default/ray-gpu RayCluster",
	}, got)
	assert.Empty(t, set.Warnings)
}

func TestDirectory(t *testing.T) {
	job := func(name string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte("kind: Job\nmetadata: {name: " + name + "}\nspec: {template: " + template + "}")}
	}
	t.Chdir(t.TempDir())
	require.NoError(t, os.CopyFS(".", fstest.MapFS{
		"b.YML": job("b"), "a/deep.yaml": job("a"), ".git/hidden.yaml": job("hidden"), "notes.txt": job("notes"),
		"overlay/kustomization.yaml": {Data: []byte("patches: [{path: patches/slow.yaml}]")}, "overlay/patches/slow.yaml": job("a"),
		"values.yaml": {Data: []byte("replicas: 2")},
	}))
	set, err := Load(Input{Paths: []string{"."}})
	require.NoError(t, err)
	require.Len(t, set.Pods, 1)
	assert.EqualError(t, set.Warnings[0], "a: skipped: a subdirectory is read only with -R")

	set, err = Load(Input{Paths: []string{"."}, Recursive: true})
	require.NoError(t, err)
	require.Len(t, set.Pods, 2)
	assert.Equal(t, []string{"a/deep.yaml", "b.YML"}, []string{set.Pods[0].File, set.Pods[1].File})
	assert.Empty(t, set.Warnings)
	assert.Equal(t, map[api.FileKind]int{api.PatchFile: 1, api.OtherFile: 2}, set.Input.PassedOver)
}

func TestPriorities(t *testing.T) {
	set, err := load(`
- {kind: Pod, metadata: {name: bare}, spec: {priorityClassName: high, containers: [{name: app}]}}
- {kind: PriorityClass, metadata: {name: high}, value: 7}
- {kind: Pod, metadata: {name: etcd}, spec: {priorityClassName: high, containers: [{name: app}]}}
- kind: Pod
  metadata: {name: etcd-n1, annotations: {kubernetes.io/config.mirror: x}}
  spec: {nodeName: n1, priorityClassName: high, priority: 7, containers: [{name: app}]}
- {kind: DaemonSet, metadata: {name: dns}, spec: {template: {spec: {priorityClassName: system-cluster-critical, containers: [{name: app}]}}}}
`)
	require.NoError(t, err)
	got := map[string]int32{}
	for _, p := range set.Pods {
		got[p.Name] = podspec.Priority(p.Pod)
	}
	assert.Equal(t, map[string]int32{"bare": 7, "etcd": 0, "dns": podspec.CriticalPriority}, got, "a manifest stands for its mirror")
}

func TestAMistakeThatChangesTheStopIsAFault(t *testing.T) {
	const deployment = `kind: Deployment
metadata:
  name: web
  METADATA
spec:
  WORKLOAD
  template:
    spec:
      POD
      containers:
        - name: app
          CONTAINER
`
	for _, tt := range []struct{ place, text, want string }{
		{"CONTAINER", "lifecycle: {prestop: {}}", `12: unknown field "spec.containers[0].lifecycle.prestop": did you mean "preStop"`},
		{"CONTAINER", "terminationGracePeriodSeconds: 60", "12: unknown field \"spec.containers[0].terminationGracePeriodSeconds\": it belongs in the pod's spec"},
		{"CONTAINER", "preStop: {}", "it belongs under a container's lifecycle"},
		{"CONTAINER", "lifeCycle: {}", `did you mean "lifecycle"`},
		{"CONTAINER", "lifecycle: {preStop: {command: [sleep]}}", "12: unknown field \"spec.containers[0].lifecycle.preStop.command\": a hook is"},
		{"CONTAINER", "lifecycle: {preStop: {sleep: {second: 5}}}", "a hook is"},
		{"CONTAINER", `lifecycle: {preStop: {exec: {command: [sleep, "{{ .Values.delay }}"]}}}`, "12: an unrendered template"},
		{"CONTAINER", "resources: {lifecycle: {}}", "it belongs on a container"},
		{"CONTAINER", "restartPolicy: Always", ""},
		{"CONTAINER", "fieldOfTheFuture: true", ""},
		{"CONTAINER", "livenessProbe: {terminationGracePeriodSeconds: 5, command: [a]}", ""},
		{"POD", "terminationGracePeriod: 60", `9: unknown field "spec.terminationGracePeriod": did you mean`},
		{"POD", "initContainers: [{name: proxy, restartPolicy: always}]", `9: restartPolicy "always"`},
		{"POD", "initContainers: [{name: proxy, lifecycle: {preStop: {sleep: {seconds: 1}}}}]", "9: an init container takes a preStop hook only as a sidecar"},
		{"WORKLOAD", "terminationGracePeriodSeconds: 60", `6: "terminationGracePeriodSeconds" is outside the pod template`},
		{"METADATA", "annotations: {exit-after.winddown.dev/app: 1s}", "4: annotation exit-after.winddown.dev/app is on the Deployment"},
	} {
		set, err := load(strings.NewReplacer(tt.place, tt.text, "METADATA", "", "WORKLOAD", "", "POD", "", "CONTAINER", "").Replace(deployment))
		require.NoError(t, err, tt.text)
		if tt.want == "" {
			assert.Empty(t, set.Faults, tt.text)
			assert.Len(t, set.Warnings, 1, tt.text)
		} else if assert.Len(t, set.Faults, 1, tt.text) {
			assert.ErrorContains(t, set.Faults[0], tt.want)
		}
	}
}

func TestOnlyAnAnnotationThatWinddownLacksIsUnknown(t *testing.T) {
	own, err := os.ReadFile("../../deploy/enforce/winddown.yaml")
	require.NoError(t, err)
	set, err := load(string(own) + `
---
{kind: Pod, metadata: {name: p, annotations: {winddown.dev/surged: "{}", winddown.dev/ignroe: a}}, spec: {containers: [{name: app}]}}`)
	require.NoError(t, err)
	require.Len(t, set.Warnings, 1)
	assert.ErrorContains(t, set.Warnings[0], "unknown annotation winddown.dev/ignroe")
}

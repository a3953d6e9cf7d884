package manifest

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/podspec"
)

const template = `{spec: {containers: [{name: app}]}}`

func TestEveryShapeOfWorkload(t *testing.T) {
	set, err := Load(strings.NewReader(`
{kind: CronJob, metadata: {name: cron}, spec: {jobTemplate: {spec: {template: `+template+`}}}}
---
{kind: Rollout, metadata: {name: custom, namespace: shop}, spec: {template: `+template+`}}
---
{kind: PodList, items: [{metadata: {generateName: item-}, spec: {containers: [{name: app}]}}]}
---
[{kind: Deployment, metadata: {name: web}, spec: {template: `+template+`}}, {kind: ConfigMap}]
---
{kind: Service, metadata: {name: knative}, spec: {template: {spec: {containers: [{image: unnamed}]}}}}
`), "-")
	require.NoError(t, err)
	var got []string
	for _, p := range set.Pods {
		got = append(got, fmt.Sprintf("%s:%d %s %s", p.File, p.Line, podspec.Key(p.Pod), podspec.Owner(p.Pod)))
	}
	assert.Equal(t, []string{"stdin:2 default/cron Job", "stdin:4 shop/custom Rollout", "stdin:6 default/item- ", "stdin:8 default/web ReplicaSet"}, got)
	require.Len(t, set.Warnings, 1)
	assert.ErrorContains(t, set.Warnings[0], "stdin:10: skipped this Service")
}

func TestDirectory(t *testing.T) {
	job := func(name string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte("kind: Job\nmetadata: {name: " + name + "}\nspec: {template: " + template + "}")}
	}
	t.Chdir(t.TempDir())
	require.NoError(t, os.CopyFS(".", fstest.MapFS{
		"b.YML": job("b"), "a/deep.yaml": job("a"), ".git/hidden.yaml": job("hidden"), "notes.txt": job("notes"),
		"values.yaml": {Data: []byte("replicas: 2")},
	}))
	set, err := Load(nil, ".")
	require.NoError(t, err)
	require.Len(t, set.Pods, 2)
	assert.Equal(t, []string{"a/deep.yaml", "b.YML"}, []string{set.Pods[0].File, set.Pods[1].File})
	require.Len(t, set.Warnings, 1)
	assert.EqualError(t, set.Warnings[0], "values.yaml:1: skipped: not a Kubernetes object")
}

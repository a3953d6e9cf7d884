package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/standin"
)

func TestCheck(t *testing.T) {
	var c standin.Cluster
	c.Controller()
	c.Node("n1", "a")
	c.Node("n2", "a")
	c.Node("n3", "b")
	c.Workload("Deployment", actors.Pod("web", 30, actors.Main("app", "1s")), "n1", "n2").Served()
	c.Workload("StatefulSet", actors.Pod("db", 30, actors.Main("app", "5s")), "n2").Served()
	server := c.Serve(t)
	t.Setenv("NODE_NAME", "")
	t.Setenv("KUBECONFIG", server.Kubeconfig)
	check := func(args string) (string, error) {
		return execute(t, checkCommand(), append(strings.Fields(args), "--bus-address=unix:path="+filepath.Join(t.TempDir(), "no-bus"))...)
	}

	out, err := check("")
	assert.ErrorIs(t, err, errResult)
	assert.Equal(t, `NODE  SAFE  TAKES  MOVE  STAY  LOST  FINDINGS
n2    no    7s     2     0     0     service-outage
n1    yes   3s     1     0     0     -
n3    yes   0s     0     0     0     -

2 of 3 nodes can be rebooted safely, one at a time.
For the details of one, run: winddown check --node NAME
`, out)

	out, err = check("--node n2")
	assert.ErrorIs(t, err, errResult)
	assert.Equal(t, `Node n2 is not safe to reboot.
Stopping its 2 pods takes about 7s.

error service-outage: default/db-0
  Service db would have no endpoint until this pod's replacement is ready, as
    its StatefulSet replaces it only once it is gone.
  Run a second replica on another node. To accept the outage, annotate the pod
    or its template:
      winddown.dev/ignore: service-outage

Replaced on another node:
  default/web-1
  default/db-0: its StatefulSet replaces it only once it is gone
`, out)

	out, err = check("--node n1 -o json")
	require.NoError(t, err)
	assert.JSONEq(t, `{"apiVersion": "winddown.dev/v1", "kind": "Check", "nodes": [
		{"name": "n1", "safe": true, "seconds": 3, "pods": [{"namespace": "default", "name": "web-0", "fate": "moves"}], "findings": []}]}`, out)

	t.Setenv("NODE_NAME", "n3")
	for args, want := range map[string]int{"": 1, "-A": 3, "--node n1 --node n3": 2, "-l topology.kubernetes.io/zone=a": 2} {
		var doc api.RebootCheck
		out, _ := check(args + " -o json")
		require.NoError(t, json.Unmarshal([]byte(out), &doc))
		assert.Len(t, doc.Nodes, want, args)
	}

	for args, want := range map[string]string{"--node n9": `no node "n9"`, "--node=": "needs a node's name", "-l a=b": "no node of the cluster matches", "-l ((": "--selector"} {
		_, err := check(args)
		assert.ErrorContains(t, err, want, args)
	}
	server.Forbids = func(resource, _ string) bool { return resource == "endpointslices" }
	_, err = check("--node n1")
	assert.ErrorContains(t, err, `cannot tell whether a reboot is safe: list endpointslices: grant the verb "list"`)
	t.Setenv("NODE_NAME", "")
	t.Setenv("KUBECONFIG", os.DevNull)
	_, err = check("")
	assert.ErrorContains(t, err, "no kubeconfig was found")
}

package main

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/standin"
)

// The stand-in fails the test on any write.
func TestRollForecast(t *testing.T) {
	var c standin.Cluster
	for _, name := range []string{"n1", "n2", "n3", "n4", "<n5>"} {
		c.Node(name, "a")
	}
	c.Nodes()[2].Annotations[api.AgentAnnotation] = `{"until": "2100-01-01T00:00:00Z", "rebootRequired": true}`
	c.Workload("Deployment", actors.Pod("web", 30, actors.Main("app", "1s")), "n1", "n2").Served()
	c.Workload("StatefulSet", actors.Pod("db", 30, actors.Main("app", "5s")), "<n5>").Served()
	c.Add(&resource.NodeShutdown{ObjectMeta: metav1.ObjectMeta{Name: "n1"}, Status: resource.Status{Stage: api.StageIdle, BootSeconds: 113}})
	server := c.Serve(t)
	roll := func(args string) (string, error) {
		return execute(t, rollCommand(), strings.Fields(args+" --dry-run --kubeconfig "+server.Kubeconfig)...)
	}

	out, err := roll("-A --max-unavailable 40% --as-installed")
	assert.ErrorIs(t, err, errResult)
	assert.Equal(t, `This forecast is as if winddown were installed, with its controller.
Rebooting 4 nodes takes about 5m54s, in 3 rounds of at most 2.
1 node would be passed over.

ROUND  BEGINS    ENDS      NODES
1      0s        2m        n1
2      2m        4m        n2, n3
3      3m57s     5m54s     n4

Node <n5> would be passed over:
error service-outage: default/db-0
  Service db would have no endpoint until this pod's replacement is ready, as
    its StatefulSet replaces it only once it is gone.
  Run a second replica on another node. To accept the outage, annotate the pod
    or its template:
      winddown.dev/ignore: service-outage

No earlier reboot has shown the boot time of 3 node(s), so it is guessed to be
1m53s, the median of the others.
`, out)

	out, _ = roll("-A --as-installed -o html")
	assert.Contains(t, out, "Node &lt;n5&gt; would be passed over")
	assert.Equal(t, 4, strings.Count(out, "<h3>Round"))

	out, err = roll("--node n1 --as-installed -o json")
	require.NoError(t, err)
	assert.JSONEq(t, `{"apiVersion": "winddown.dev/v1", "kind": "RollPlan", "asInstalled": true, "seconds": 120, "limit": 1, "rounds": [["n1"]],
		"nodes": [{"name": "n1", "round": 1, "startAt": 0, "downAt": 7, "endAt": 120}], "skipped": [], "guesses": []}`, out)

	for args, want := range map[string]string{
		"-A --as-installed --accept service-outage":                  "Rebooting 5 nodes",
		"--if-required --as-installed":                               "1m57s     n3\n",
		"--if-required --node n1":                                    "No node asks for a reboot.",
		"-A --as-installed --window 02:00-02:03 --time-zone Etc/UTC": "It needs 2 windows, from ",
		"-A": "Nothing would reboot it, as no winddown controller runs.",
	} {
		out, _ := roll(args)
		assert.Contains(t, out, want, args)
	}
}

func TestARollThatIsWrongChangesNothing(t *testing.T) {
	var c standin.Cluster
	c.Node("n1", "a")
	refuses := func(want string, args ...string) {
		_, err := execute(t, rollCommand(), append(args, "--kubeconfig", c.Serve(t).Kubeconfig)...)
		assert.ErrorContains(t, err, want, args)
	}
	for args, want := range map[string]string{
		"":                          "say which nodes",
		"--node=":                   "--node needs a node's name",
		"--selector= --if-required": "--selector needs a label",
		"-l ((":                     "--selector: ",
		"-l a=b":                    "no node of the cluster matches",
		"--node n1 --node n9":       `no node "n9"`,
		"-A --max-unavailable 0":    `--max-unavailable: want a number such as 3 or a percentage such as "10%", found "0"`,
		"-A --max-unavailable 101%": "--max-unavailable: want",
		"-A --max-unavailable some": "--max-unavailable: want",
		"-A --boot-timeout 15":      "--boot-timeout: want a duration",
		"-A --timeout 0s":           "--timeout: want a duration",
		"-A --accept outage":        `--accept: there is no finding "outage"`,
		"-A --repeat":               "--repeat: a roll that repeats needs a window",
		"-A --as-installed":         "need --dry-run",
		"-A --window 02:00-05:00":   "time-zone",
		"-A":                        "no winddown controller runs",
		"status":                    "the cluster has no roll",

		"-A --window 02:00-05:00 --time-zone Berlin": `want a time zone such as "Europe/Berlin" or "UTC", found "Berlin"`,
		"-A --window 02:00-25:00 --time-zone UTC":    "want times of day from 00:00 to 23:59",
		"-A --window Mon-Fri --time-zone UTC":        "--window: want days and times",
	} {
		refuses(want, strings.Fields(args)...)
	}
	refuses(`want days such as "Sat,Sun" or "Mon-Fri", found "Sa"`, "-A", "--window", "Sa 02:00-05:00", "--time-zone", "UTC")
	c.Controller()
	c.Add(&resource.Roll{ObjectMeta: metav1.ObjectMeta{Name: "kernel"}, Status: resource.RollStatus{Phase: resource.RollHalted}})
	refuses("roll kernel is Halted, and one roll runs at a time", "-A")
}

package main

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const benchPod = `---
apiVersion: v1
kind: Pod
metadata: {name: pod-%d}
spec:
  initContainers:
    - {name: logs, restartPolicy: Always}
    - {name: proxy, restartPolicy: Always}
  containers:
    - name: app
      lifecycle: {preStop: {exec: {command: [sh, -c, sleep 3]}}}
`

// BenchmarkPlan goes from YAML to text. The time for a pod should not grow with
// their number.
func BenchmarkPlan(b *testing.B) {
	for _, pods := range []int{110, 1100, 11000} {
		var input strings.Builder
		for i := range pods {
			fmt.Fprintf(&input, benchPod, i)
		}
		b.Run(fmt.Sprint("pods=", pods), func(b *testing.B) {
			for b.Loop() {
				cmd := planCommand()
				cmd.SetIn(strings.NewReader(input.String()))
				cmd.SetOut(io.Discard)
				cmd.SetArgs([]string{"-f", "-", "--trigger", "winddown"})
				require.NoError(b, cmd.Execute())
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*pods), "µs/pod")
		})
	}
}

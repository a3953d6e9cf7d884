// Package monitoring checks the chart's alerts and dashboard against the metrics that a
// program registers.
package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// Query is PromQL, and the templates that are filled from its result's labels.
type Query struct{ Expr, Templates string }

var (
	selector   = regexp.MustCompile(`([a-zA-Z_][\w:]*)\s*(\{[^}]*\})?(\s*\()?`)
	matcher    = regexp.MustCompile(`(\w+)\s*(?:=|!=|=~|!~)\s*"`)
	grouping   = regexp.MustCompile(`\b(?:by|without|on|ignoring|group_left|group_right)\s*\(([^)]*)\)`)
	duration   = regexp.MustCompile(`\[[^\]]*\]`)
	templated  = regexp.MustCompile(`\{\{\s*(?:\$labels\.)?(\w+)`)
	described  = regexp.MustCompile(`^Desc\{fqName: "(\w+)", help: "([^"]*)".*variableLabels: \{(.*)\}\}$`)
	controller = regexp.MustCompile(`\bwinddown_(controller|guard|roll)_`)
	// labelValues is Grafana's query for a variable.
	labelValues = regexp.MustCompile(`^label_values\((.*), *(\w+)\)$`)
)

// OfController reports whether q is the controller's to answer, and not the agent's.
func (q Query) OfController() bool { return controller.MatchString(q.Expr) }

// Verify checks the chart's queries that are the program's to answer. It is for a test two
// folders below the module's root.
func Verify(t *testing.T, registry prometheus.Collector, answers func(Query) bool) {
	queries, err := queriesIn("../../deploy/chart")
	require.NoError(t, err)
	queries = slices.DeleteFunc(queries, func(q Query) bool { return !answers(q) })
	require.NotEmpty(t, queries)
	metrics := registered(registry)
	for _, q := range queries {
		assert.NoError(t, metrics.check(q), q.Expr)
	}
}

func queriesIn(dir string) (queries []Query, _ error) {
	var alerts struct {
		Groups []struct {
			Rules []struct {
				Expr        string
				Annotations map[string]string
			}
		}
	}
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	rules, noRules := os.ReadFile(filepath.Join(dir, "alerts.yaml"))
	panels, noPanels := os.ReadFile(filepath.Join(dir, "dashboard.json"))
	if err := errors.Join(noRules, noPanels, yaml.Unmarshal(rules, &alerts), json.Unmarshal(panels, &dashboard)); err != nil {
		return nil, err
	}
	for _, group := range alerts.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, Query{rule.Expr, strings.Join(slices.Collect(maps.Values(rule.Annotations)), " ")})
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, Query{Expr: labelValues.ReplaceAllString(variable.Query, "group by ($2) ($1)")})
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, Query{target.Expr, target.LegendFormat})
		}
	}
	return queries, nil
}

type labelsByMetric map[string][]string

// Metric is one that a collector describes. Its labels are separated by commas.
type Metric struct{ Name, Help, Labels string }

// Described returns c's.
func Described(c prometheus.Collector) (metrics []Metric) {
	descs := make(chan *prometheus.Desc)
	go func() {
		defer close(descs)
		c.Describe(descs)
	}()
	for desc := range descs {
		if m := described.FindStringSubmatch(desc.String()); m != nil { // a Desc has no other accessor
			metrics = append(metrics, Metric{m[1], m[2], m[3]})
		}
	}
	return metrics
}

// registered returns what c describes, with the label that the chart's PodMonitor adds.
func registered(c prometheus.Collector) labelsByMetric {
	metrics := labelsByMetric{}
	for _, m := range Described(c) {
		metrics[m.Name] = append(strings.Split(m.Labels, ","), "instance")
	}
	return metrics
}

func (m labelsByMetric) labelsOf(name string) ([]string, bool) {
	if histogram, ok := strings.CutSuffix(name, "_bucket"); ok && m[histogram] != nil {
		return append([]string{"le"}, m[histogram]...), true
	}
	return m[name], m[name] != nil
}

// check names each metric and label that q uses and m lacks.
func (m labelsByMetric) check(q Query) error {
	var problems []error
	var available []string
	for _, s := range selector.FindAllStringSubmatch(duration.ReplaceAllString(grouping.ReplaceAllString(q.Expr, ""), ""), -1) {
		name, matchers, isCall := s[1], s[2], s[3] != ""
		if isCall || slices.Contains([]string{"and", "or", "unless", "bool"}, name) {
			continue
		}
		labels, ok := m.labelsOf(name)
		if available = append(available, labels...); !ok {
			problems = append(problems, fmt.Errorf("no metric %s", name))
			continue
		}
		problems = append(problems, lacking(labels, matcher, matchers))
	}
	if len(available) == 0 {
		problems = append(problems, errors.New("it reads no metric"))
	}
	return errors.Join(append(problems, lacking(available, grouping, q.Expr), lacking(available, templated, q.Templates))...)
}

// lacking finds lists of labels in text, and returns an error for one that is not among labels.
func lacking(labels []string, lists *regexp.Regexp, text string) error {
	for _, list := range lists.FindAllStringSubmatch(text, -1) {
		for label := range strings.FieldsSeq(strings.ReplaceAll(list[1], ",", " ")) {
			if !slices.Contains(labels, label) {
				return fmt.Errorf("no label %s", label)
			}
		}
	}
	return nil
}

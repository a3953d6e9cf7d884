package main

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/winddown-dev/winddown/test/manual"
)

func TestTheManualHasEachCommand(t *testing.T) {
	table := manual.Header("Command", "What it does")
	var add func(*cobra.Command)
	add = func(cmd *cobra.Command) {
		if !cmd.Hidden {
			table += manual.Row("`"+cmd.CommandPath()+"`", cmd.Short)
		}
		for _, sub := range cmd.Commands() {
			add(sub)
		}
	}
	for _, command := range commands {
		add(command())
	}
	manual.Section(t, "commands", table)
}

func TestTheManualHasEachSetting(t *testing.T) {
	for _, name := range []string{"WINDDOWN_MODE", "WINDDOWN_POD_UID", "KUBECONFIG", "NODE_NAME", "POD_NAMESPACE"} {
		t.Setenv(name, "")
	}
	ofRoot := map[string]string{"state-dir": "/var/lib/winddown", "run-dir": "/run/winddown"}
	for section, cmd := range map[string]*cobra.Command{"settings": agentCommand(), "controller's flags": controllerCommand()} {
		table := manual.Header("Name", "Default", "Meaning")
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			value, usage := cmp.Or(ofRoot[f.Name], f.DefValue), f.Usage
			if value != "" {
				value = "`" + value + "`"
			}
			if choices := f.Value.Type(); strings.Contains(choices, "|") {
				usage = "`" + choices + "`: " + usage
			}
			table += manual.Row("`"+f.Name+"`", value, usage)
		})
		manual.Section(t, section, table)
	}
}

func TestTheManualHasEachFieldOfARoll(t *testing.T) {
	text, err := os.ReadFile("../../deploy/chart/resources/winddown.dev_rolls.yaml")
	require.NoError(t, err)
	var definition apiextensions.CustomResourceDefinition
	require.NoError(t, yaml.Unmarshal(text, &definition))
	table := manual.Header("Field", "Meaning")
	var add func(string, apiextensions.JSONSchemaProps)
	add = func(path string, schema apiextensions.JSONSchemaProps) {
		for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
			if description := schema.Properties[name].Description; description != "" {
				table += manual.Row("`"+path+name+"`", description)
			}
			add(path+name+".", schema.Properties[name])
		}
	}
	add("", definition.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"])
	manual.Section(t, "fields of a Roll", table)
}

func TestTheManualHasEachAlert(t *testing.T) {
	text, err := os.ReadFile("../../deploy/chart/alerts.yaml")
	require.NoError(t, err)
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, For  string
				Annotations struct{ Summary string }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(text, &file))
	plain := strings.NewReplacer("{{ $labels.instance }}", "NODE", "{{ $labels.roll }}", "NAME", "{{ $value }}", "N", "{{ $labels.id }}", "HARM", "{{ $labels.result }}", "killed or left running", "{{ $labels.outcome }}", "aborted or unfinished")
	table := manual.Header("Alert", "After", "Says")
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			table += manual.Row("`"+rule.Alert+"`", rule.For, plain.Replace(rule.Annotations.Summary))
		}
	}
	manual.Section(t, "alerts", table)
}

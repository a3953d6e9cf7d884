package check

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/node/history"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// Settings is how a node's agent shuts it down.
type Settings struct {
	Policy graph.Policy
	// Release means that it deletes stopped pods, so that they can move.
	Release bool
	Enforce bool
	// Learned gives a pod the durations that the agent has measured.
	Learned func(*corev1.Pod) (_ *corev1.Pod, containers []string)
}

// settingsOf goes by the defaults for a node whose agent has published nothing.
func (c *checker) settingsOf(node *corev1.Node) Settings {
	if c.query.Settings != nil {
		return *c.query.Settings
	}
	text := node.Annotations[api.SettingsAnnotation]
	s, known := c.settings[text]
	if !known {
		published, err := config.Source{Flags: config.New()}.ReadText(fmt.Sprintf("annotation %s of node %s", api.SettingsAnnotation, node.Name), text)
		c.note(err)
		s = Settings{Policy: published.ShutdownPolicy(), Release: published.Releases(), Enforce: text != ""}
		c.settings[text] = s
	}
	var past history.Past
	if text := node.Annotations[api.DurationsAnnotation]; text != "" {
		if err := json.Unmarshal([]byte(text), &past); err != nil {
			c.note(fmt.Errorf("annotation %s of node %s: %w", api.DurationsAnnotation, node.Name, err))
		}
	}
	s.Learned = past.Apply
	return s
}

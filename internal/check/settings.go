package check

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/node/history"
	"github.com/winddown-dev/winddown/internal/policy"
)

// Published has the settings that agents have put on their Nodes, by their text, which
// most nodes share.
type Published map[string]policy.Settings

// PlainReboot takes all of winddown to be there. It goes by the defaults for a node whose agent has published nothing.
func (known Published) PlainReboot(node *corev1.Node) (policy.Shutdown, error) {
	text := node.Annotations[api.SettingsAnnotation]
	s, ok := known[text]
	if !ok {
		published, err := config.Source{Flags: config.New()}.ReadText(fmt.Sprintf("annotation %s of node %s", api.SettingsAnnotation, node.Name), text)
		if err != nil {
			return policy.Shutdown{}, err
		}
		s = policy.Settings{
			Policy: published.ShutdownPolicy(), Release: published.Releases(), EvictEarly: published.Release == config.ReleaseEarly && published.Policy.Replace == api.ReplaceFirst,
			RebootTimeout: published.RebootTimeout,
		}
		known[text] = s
	}
	var past history.Past
	if text := node.Annotations[api.DurationsAnnotation]; text != "" {
		if err := json.Unmarshal([]byte(text), &past); err != nil {
			return policy.Shutdown{}, fmt.Errorf("annotation %s of node %s: %w", api.DurationsAnnotation, node.Name, err)
		}
	}
	s.Learned = past.Apply
	return policy.Shutdown{Settings: s, Returns: true, Wait: s.RebootTimeout}, nil
}

package config

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// Published is a node's policy, as its agent puts it on the Node for "plan --node" and "check".
type Published struct {
	Budget  metav1.Duration `json:"budget"`
	Settle  metav1.Duration `json:"settle"`
	Replace string          `json:"replace"`
	Release string          `json:"release"`
	Waves   []publishedWave `json:"waves"`

	RebootTimeout metav1.Duration `json:"rebootTimeout"`
}

type publishedWave struct {
	Name       string           `json:"name"`
	Classes    []graph.Class    `json:"classes,omitempty"`
	Namespaces []string         `json:"namespaces,omitempty"`
	Selector   string           `json:"selector,omitempty"`
	Reserve    metav1.Duration  `json:"reserve"`
	Settle     *metav1.Duration `json:"settle,omitempty"`
}

// Publish returns s's policy in the form of a config file.
func (s *Settings) Publish() Published {
	p := Published{Budget: metav1.Duration{Duration: s.Policy.Budget}, Settle: metav1.Duration{Duration: s.Policy.Settle}, Replace: s.ShutdownPolicy().Replace, Release: s.Release}
	p.RebootTimeout.Duration = s.RebootTimeout
	for _, w := range s.Policy.Waves {
		wave := publishedWave{Name: w.Name, Classes: w.Classes, Namespaces: w.Namespaces, Reserve: metav1.Duration{Duration: w.Reserve}}
		if w.Selector != nil {
			wave.Selector = w.Selector.String()
		}
		if w.Settle != nil {
			wave.Settle = &metav1.Duration{Duration: *w.Settle}
		}
		p.Waves = append(p.Waves, wave)
	}
	return p
}

// ReadText is [Source.Read] with a text, such as a Published, in place of the file.
func (src Source) ReadText(name, text string) (*Settings, error) {
	s := src.fromFlags()
	return s, s.read(name, strings.NewReader(text))
}

// Package kubelet finds the node's kubelet and reads its configuration.
//
// It touches /proc and the kubelet's files, which it only reads, and asks systemd about units.
package kubelet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/yamldoc"
)

// longestPeriod bounds the sum of the shutdown's periods.
const longestPeriod = 365 * 24 * time.Hour

// Group is one priority group of the kubelet's graceful node shutdown.
type Group struct {
	Priority int32
	Period   time.Duration
}

// Config is what winddown needs of a KubeletConfiguration.
type Config struct {
	StaticPodPath, RuntimeEndpoint string
	// Groups is in the order of stopping, and empty if graceful node shutdown is off.
	Groups []Group
	// File is the last one that was read.
	File string
}

// On reports whether graceful node shutdown is on.
func (c Config) On() bool { return c.Total() > 0 }

// Total is how long logind has to let the kubelet delay a shutdown.
func (c Config) Total() (total time.Duration) {
	for _, g := range c.Groups {
		total += min(g.Period, longestPeriod)
	}
	return total
}

// OrDefault returns c if it is on, and otherwise one that suits default pods.
func (c Config) OrDefault() Config {
	if !c.On() {
		c.Groups = []Group{{0, 35 * time.Second}, {podspec.CriticalPriority, 35 * time.Second}}
	}
	return c
}

// YAML returns the settings for c's groups, in the simpler form if that can say them.
func (c Config) YAML() string {
	if len(c.Groups) == 2 && c.Groups[0].Priority == 0 && c.Groups[1].Priority == podspec.CriticalPriority {
		return fmt.Sprintf("shutdownGracePeriod: %.0fs\nshutdownGracePeriodCriticalPods: %.0fs", c.Total().Seconds(), c.Groups[1].Period.Seconds())
	}
	lines := []string{"shutdownGracePeriodByPodPriority:"}
	for _, g := range c.Groups {
		lines = append(lines, fmt.Sprintf("  - priority: %d\n    shutdownGracePeriodSeconds: %.0f", g.Priority, g.Period.Seconds()))
	}
	return strings.Join(lines, "\n")
}

// GroupOf returns the index of the group for a pod of that priority: the last
// whose threshold is not above it, or else the first.
func (c Config) GroupOf(priority int32) int {
	index := 0
	for i, g := range c.Groups {
		if g.Priority <= priority {
			index = i
		}
	}
	return index
}

// ReadConfig reads a KubeletConfiguration, and then any drop-ins on top of it.
// A file may also be the kubelet's /configz, or a kubeadm config of several documents.
func ReadConfig(paths ...string) (Config, error) {
	var docs []*yamldoc.Value
	for _, path := range paths {
		file, err := yamldoc.ReadFile(path)
		if err != nil {
			return Config{}, err
		}
		doc, err := findConfig(path, file)
		if err != nil {
			return Config{}, err
		}
		docs = append(docs, doc)
	}
	return merge(docs...)
}

// ParseConfig is ReadConfig for one text.
func ParseConfig(name string, text []byte) (Config, error) {
	file, err := yamldoc.Read(name, bytes.NewReader(text))
	if err != nil {
		return Config{}, err
	}
	doc, err := findConfig(name, file)
	if err != nil {
		return Config{}, err
	}
	return merge(doc)
}

// configFile is the part of a KubeletConfiguration that winddown reads. The kubelet's
// own type would link in its logging, metrics and tracing libraries.
type configFile struct {
	StaticPodPath                    string          `json:"staticPodPath"`
	ContainerRuntimeEndpoint         string          `json:"containerRuntimeEndpoint"`
	FeatureGates                     map[string]bool `json:"featureGates"`
	ShutdownGracePeriod              metav1.Duration `json:"shutdownGracePeriod"`
	ShutdownGracePeriodCriticalPods  metav1.Duration `json:"shutdownGracePeriodCriticalPods"`
	ShutdownGracePeriodByPodPriority []struct {
		Priority                   int32 `json:"priority"`
		ShutdownGracePeriodSeconds int64 `json:"shutdownGracePeriodSeconds"`
	} `json:"shutdownGracePeriodByPodPriority"`
}

func merge(docs ...*yamldoc.Value) (Config, error) {
	merged := configFile{FeatureGates: map[string]bool{}}
	last := &yamldoc.Value{}
	for _, last = range docs {
		c, _, err := yamldoc.Decode[configFile](last)
		if err != nil {
			return Config{}, err
		}
		override(last, "staticPodPath", &merged.StaticPodPath, c.StaticPodPath)
		override(last, "containerRuntimeEndpoint", &merged.ContainerRuntimeEndpoint, c.ContainerRuntimeEndpoint)
		override(last, "shutdownGracePeriod", &merged.ShutdownGracePeriod, c.ShutdownGracePeriod)
		override(last, "shutdownGracePeriodCriticalPods", &merged.ShutdownGracePeriodCriticalPods, c.ShutdownGracePeriodCriticalPods)
		override(last, "shutdownGracePeriodByPodPriority", &merged.ShutdownGracePeriodByPodPriority, c.ShutdownGracePeriodByPodPriority)
		maps.Copy(merged.FeatureGates, c.FeatureGates)
	}
	groups, err := shutdownGroups(merged)
	if err != nil {
		at := cmp.Or(last.Get("shutdownGracePeriodByPodPriority"), last.Get("shutdownGracePeriodCriticalPods"), last.Get("shutdownGracePeriod"), last)
		return Config{}, at.Errorf("%v", err)
	}
	return Config{StaticPodPath: merged.StaticPodPath, RuntimeEndpoint: merged.ContainerRuntimeEndpoint, Groups: groups, File: last.File}, nil
}

func override[T any](doc *yamldoc.Value, key string, field *T, value T) {
	if doc.Get(key) != nil {
		*field = value
	}
}

func findConfig(path string, file yamldoc.File) (*yamldoc.Value, error) {
	for _, doc := range file.Documents {
		doc = cmp.Or(doc.Get("kubeletconfig"), doc)
		if kind := doc.Get("kind").String(); doc.Kind == yamldoc.Mapping && (kind == "KubeletConfiguration" || kind == "") {
			return doc, nil
		}
	}
	return nil, &yamldoc.Error{File: path, Cause: "no KubeletConfiguration in it"}
}

// shutdownGroups validates as the kubelet does, and brings both forms of its
// configuration to one.
func shutdownGroups(c configFile) ([]Group, error) {
	total, critical := c.ShutdownGracePeriod.Duration, c.ShutdownGracePeriodCriticalPods.Duration
	valid := func(d time.Duration) bool { return d == 0 || d >= time.Second }
	var groups []Group
	switch {
	case !valid(total) || !valid(critical):
		return nil, errors.New("shutdownGracePeriod and shutdownGracePeriodCriticalPods must each be 0 or at least 1s")
	case critical > total:
		return nil, errors.New("shutdownGracePeriodCriticalPods must not exceed shutdownGracePeriod")
	case total > 0 && len(c.ShutdownGracePeriodByPodPriority) > 0:
		return nil, errors.New("shutdownGracePeriodByPodPriority cannot be combined with shutdownGracePeriod")
	case total > 0:
		groups = []Group{{0, (total - critical).Truncate(time.Second)}, {podspec.CriticalPriority, critical.Truncate(time.Second)}}
	}
	for _, g := range c.ShutdownGracePeriodByPodPriority {
		groups = append(groups, Group{g.Priority, podspec.Seconds(max(0, g.ShutdownGracePeriodSeconds))})
		if total += groups[len(groups)-1].Period; total > longestPeriod {
			return nil, errors.New("shutdownGracePeriodByPodPriority adds up to more than a year")
		}
	}
	if on, set := c.FeatureGates["GracefulNodeShutdown"]; set && !on {
		return nil, nil
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(a.Priority, b.Priority) })
	return groups, nil
}

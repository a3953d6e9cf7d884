package graph

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/api"
)

// CheckAnnotation reports whether key is one that a shutdown goes by, and what is wrong with its value.
// A shutdown passes over a value that is wrong.
func CheckAnnotation(key, value string) (known bool, err error) {
	switch key {
	case api.ClassAnnotation:
		if !slices.Contains(Classes, Class(value)) {
			err = fmt.Errorf("want one of %v, found %q", Classes, value)
		}
	case api.StopAfterAnnotation, api.StopBeforeAnnotation:
		_, err = parseSelector(value)
	case api.ReplaceAnnotation:
		if value != api.ReplaceFirst && value != api.ReplaceAfter {
			err = fmt.Errorf(`want "first" or "after", found %q`, value)
		}
	case api.TrafficDelayAnnotation:
		if TrafficDelay(map[string]string{key: value}) == nil {
			err = fmt.Errorf(`want a duration such as "30s", up to 24h, found %q`, value)
		}
	default:
		return false, nil
	}
	return true, err
}

func parseSelector(text string) (labels.Selector, error) {
	if selector, err := labels.Parse(text); err == nil && !selector.Empty() {
		return selector, nil
	}
	return nil, errors.New(`want a label selector such as "app=db,tier!=cache"`)
}

// TrafficDelay returns how long clients take to notice a withdrawal, if annotations say.
func TrafficDelay(annotations map[string]string) *time.Duration {
	if text, ok := annotations[api.TrafficDelayAnnotation]; ok {
		if d, err := time.ParseDuration(text); err == nil && d >= 0 && d <= 24*time.Hour {
			return &d
		}
	}
	return nil
}

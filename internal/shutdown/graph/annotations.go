package graph

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// The annotations by which a pod takes its place in a shutdown.
const (
	ClassAnnotation      = "winddown.dev/class"
	StopAfterAnnotation  = "winddown.dev/stop-after"
	StopBeforeAnnotation = "winddown.dev/stop-before"
)

// CheckAnnotation reports whether key is one of those, and what is wrong with its value.
// A shutdown passes over a value that is wrong.
func CheckAnnotation(key, value string) (known bool, err error) {
	switch key {
	case ClassAnnotation:
		if !slices.Contains(Classes, Class(value)) {
			err = fmt.Errorf("want one of %v, found %q", Classes, value)
		}
	case StopAfterAnnotation, StopBeforeAnnotation:
		_, err = parseSelector(value)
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

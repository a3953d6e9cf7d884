package podspec

import (
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/api"
)

// Ignores reports whether the object with these annotations accepts a finding.
func Ignores(annotations map[string]string, id string) bool {
	return slices.Contains(strings.FieldsFunc(annotations[api.IgnoreAnnotation], isSeparator), id)
}

func isSeparator(r rune) bool { return r == ',' || r <= ' ' }

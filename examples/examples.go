// Package examples holds manifests to try winddown on.
//
// It touches nothing.
package examples

import _ "embed"

// Node is the node that "winddown demo" shuts down.
//
//go:embed node.yaml
var Node string

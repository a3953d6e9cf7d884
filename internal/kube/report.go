package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
)

// WriteReport puts text on the Node, unless it is there already or keep wants what is there.
func (c *Client) WriteReport(ctx context.Context, text string, keep func(present string) bool) error {
	return c.updateNode(ctx, func(node *corev1.Node, patch *nodePatch) bool {
		present := node.Annotations[api.ReportAnnotation]
		patch.Metadata.Annotations = map[string]*string{api.ReportAnnotation: &text}
		return present != text && !keep(present)
	})
}

// NodeReport is a Node's [api.ReportAnnotation]. Text is empty if it has none.
type NodeReport struct {
	Node  string
	Ready bool
	Text  string
}

// Reports returns that of the query's node, or else of each node that its selector picks.
func (r *Reader) Reports(ctx context.Context) (reports []NodeReport, _ error) {
	add := func(node *corev1.Node) {
		reports = append(reports, NodeReport{node.Name, IsReady(node), node.Annotations[api.ReportAnnotation]})
	}
	if r.query.Node != "" {
		node, err := r.server.nodes().Get(ctx, r.query.Node)
		if err != nil {
			return nil, fmt.Errorf("get node %q: %w", r.query.Node, err)
		}
		add(node)
	} else if err := eachItem(ctx, r.server.nodes().List, metav1.ListOptions{LabelSelector: r.query.Selector}, add); err != nil {
		return nil, fmt.Errorf("list Nodes: %w", err)
	}
	return reports, nil
}

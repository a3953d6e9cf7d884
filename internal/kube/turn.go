package kube

import (
	"context"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TurnLabel is on a Node that has, or asks for, the turn to stop its pods for a reboot.
// Its value is the Unix time at which that claim lapses. It is a label so that the claims
// of a whole cluster can be listed without its other Nodes.
const TurnLabel = "winddown.dev/turn"

// ClaimTurn sets or renews this node's claim.
func (c *Client) ClaimTurn(ctx context.Context, lasts time.Duration) error {
	return c.labelTurn(ctx, new(strconv.FormatInt(time.Now().Add(lasts).Unix(), 10)))
}

// Rivals returns the other nodes whose claims have not lapsed. It needs the optional role.
func (c *Client) Rivals(ctx context.Context) (rivals []string, _ error) {
	err := c.retry(ctx, func(ctx context.Context, a *connection) error {
		list, err := a.nodes().List(ctx, metav1.ListOptions{LabelSelector: TurnLabel})
		for _, node := range list.Items {
			if until, _ := strconv.ParseInt(node.Labels[TurnLabel], 10, 64); node.Name != a.node && until > time.Now().Unix() {
				rivals = append(rivals, node.Name)
			}
		}
		return err
	})
	return rivals, WithRoleHint(err)
}

// YieldTurn removes this node's claim.
func (c *Client) YieldTurn(ctx context.Context) error { return c.labelTurn(ctx, nil) }

func (c *Client) labelTurn(ctx context.Context, value *string) error {
	var patch nodePatch
	patch.Metadata.Labels, patch.Metadata.Annotations = map[string]*string{TurnLabel: value}, map[string]*string{}
	return c.retry(ctx, func(ctx context.Context, a *connection) error { return a.patchNode(ctx, patch) })
}

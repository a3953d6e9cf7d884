package kube

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// clearing keeps the pods of a wave from failing each other's patches with conflicts.
var clearing sync.Mutex

// volumesPatch replaces the whole list, and so has to fail if the Node has changed.
type volumesPatch struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Status struct {
		VolumesInUse []corev1.UniqueVolumeName `json:"volumesInUse"`
	} `json:"status"`
}

// ClearVolumesInUse takes volumes out of the Node's status.volumesInUse, and returns how many
// were there. The controller manager then detaches each as soon as no pod here asks for it,
// however healthy the Node looks. A kubelet that starts again writes the list anew.
func (c *Client) ClearVolumesInUse(ctx context.Context, names []string) (cleared int, err error) {
	clearing.Lock()
	defer clearing.Unlock()
	err = c.retry(ctx, func(ctx context.Context, a *connection) error {
		node, err := a.nodes().Get(ctx, a.node)
		if err != nil {
			return err
		}
		var patch volumesPatch
		patch.Metadata.ResourceVersion = node.ResourceVersion
		patch.Status.VolumesInUse = slices.DeleteFunc(node.Status.VolumesInUse, func(name corev1.UniqueVolumeName) bool { return slices.Contains(names, string(name)) })
		if cleared = len(node.Status.VolumesInUse) - len(patch.Status.VolumesInUse); cleared == 0 {
			return nil
		}
		return a.nodes().Patch(ctx, a.node, types.MergePatchType, encode(patch), "status")
	})
	return cleared, err
}

package cluster

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/kube"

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
func (m Marks) ClearVolumesInUse(ctx context.Context, names []string) (cleared int, err error) {
	clearing.Lock()
	defer clearing.Unlock()
	err = m.client.Retry(ctx, func(ctx context.Context, a kube.API) error {
		node, err := a.Core.Nodes().Get(ctx, a.Node, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var patch volumesPatch
		patch.Metadata.ResourceVersion = node.ResourceVersion
		patch.Status.VolumesInUse = slices.DeleteFunc(node.Status.VolumesInUse, func(name corev1.UniqueVolumeName) bool { return slices.Contains(names, string(name)) })
		if cleared = len(node.Status.VolumesInUse) - len(patch.Status.VolumesInUse); cleared == 0 {
			return nil
		}
		_, err = a.Core.Nodes().Patch(ctx, a.Node, types.MergePatchType, kube.Encode(patch), kube.AsWinddown, "status")
		return err
	})
	return cleared, err
}

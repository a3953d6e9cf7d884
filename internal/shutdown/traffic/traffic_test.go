package traffic_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/traffic"
)

// cluster refuses to mark the pod "refused", and never unlists "sticky".
type cluster struct {
	traffic.API
	cleared []string
}

func (c *cluster) ClearAddresses(_ context.Context, pod kube.Ref) error {
	c.cleared = append(c.cleared, pod.Name)
	return nil
}

func (*cluster) MarkNotReady(_ context.Context, pod kube.Ref, _ bool) error {
	if pod.Name == "refused" {
		return errors.New("forbidden")
	}
	return nil
}

func (*cluster) AwaitUnlisted(ctx context.Context, pod *corev1.Pod, _ types.UID) error {
	if pod.Name == "sticky" {
		<-ctx.Done()
		return ctx.Err()
	}
	return nil
}

func TestAWithdrawalSaysForEachPodHowFarItCame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		want := map[string]api.Result{"plain": api.Done, "listed-anyway": api.Done, "refused": api.Failed, "sticky": api.Unconfirmed, "no-object": api.Skipped}
		var pods []inventory.Pod
		for name := range want {
			pod := inventory.Pod{Spec: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}}
			if name != "no-object" {
				pod.Object = pod.Spec.UID
			}
			pods = append(pods, pod)
		}
		c, j := &cluster{}, journal.New(nil, zap.NewNop())
		marked := traffic.Withdraw(t.Context(), c, j, pods, func(pod inventory.Pod) bool { return pod.UID() == "listed-anyway" })

		assert.Len(t, marked, 3)
		assert.Equal(t, []string{"listed-anyway"}, c.cleared)
		assert.Equal(t, traffic.UnlistTimeout+500*time.Millisecond, j.Now())
		for name, result := range want {
			assert.Equal(t, result, j.Pod(name).Result(api.Withdraw), name)
			assert.Equal(t, name == "refused" || name == "no-object", traffic.Failed(j.Pod(name)), name)
		}
	})
}

package graph

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestWhichServicesKeepAnAddressThatIsNotReady(t *testing.T) {
	withGroups := &corev1.Service{}
	withGroups.Annotations = map[string]string{"cloud.google.com/neg-status": `{"network_endpoint_groups": {"80": "web"}}`}
	assert.True(t, ServiceOf(withGroups).NotReadyToo)
	assert.True(t, ServiceOf(&corev1.Service{Spec: corev1.ServiceSpec{PublishNotReadyAddresses: true}}).NotReadyToo)
	assert.False(t, ServiceOf(&corev1.Service{Spec: corev1.ServiceSpec{PublishNotReadyAddresses: true, ClusterIP: corev1.ClusterIPNone}}).NotReadyToo)
	assert.False(t, ServiceOf(&corev1.Service{}).NotReadyToo)
}

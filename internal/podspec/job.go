package podspec

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// Retries reports whether job makes another pod for one that fails as disrupted.
func Retries(job *batchv1.Job) bool {
	if policy := job.Spec.PodFailurePolicy; policy != nil {
		if i := slices.IndexFunc(policy.Rules, isForDisruptions); i >= 0 && policy.Rules[i].Action != batchv1.PodFailurePolicyActionCount {
			return policy.Rules[i].Action == batchv1.PodFailurePolicyActionIgnore
		}
	}
	perIndex, limit := job.Spec.BackoffLimitPerIndex, job.Spec.BackoffLimit
	return (perIndex == nil || *perIndex > 0) && (limit == nil || job.Status.Failed < *limit)
}

func isForDisruptions(rule batchv1.PodFailurePolicyRule) bool {
	return slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool { return c.Type == corev1.DisruptionTarget })
}

package api

// Comparison is the same pods' plans under each trigger.
type Comparison struct {
	APIVersion string     `json:"apiVersion"`
	Kind       string     `json:"kind"`
	Plans      []Document `json:"plans"`
	Sizing     *Sizing    `json:"sizing"`
	Findings   []Finding  `json:"findings"`
	Input      Input      `json:"input,omitzero"`
}

// Sizing is the least time in which a node can stop its pods and cut none short.
type Sizing struct {
	// BudgetSeconds is winddown's budget. It is 0 if none is long enough.
	BudgetSeconds int64 `json:"budgetSeconds"`
	// KubeletSeconds is the kubelet's, which the settings in KubeletConfig add up to.
	KubeletSeconds int64  `json:"kubeletSeconds"`
	KubeletConfig  string `json:"kubeletConfig"`
	// AdvisedSeconds and AdvisedConfig are set if findings ask for more of the kubelet's
	// time. They answer all of those at once, and are no less than the smallest.
	AdvisedSeconds int64  `json:"advisedKubeletSeconds,omitempty"`
	AdvisedConfig  string `json:"advisedKubeletConfig,omitempty"`
	// AssumedPods have durations that are not known, and get their whole grace period.
	AssumedPods int `json:"assumedPods"`
	// KilledPods outlive their own grace period, which no budget lengthens.
	KilledPods []string `json:"killedPods,omitempty"`
}

// Package policy decides what a node's shutdown does to each pod, what it would break, and
// which nodes may go down together. "winddown check", the controller and the guard call it
// with a [Snapshot]. The agent, which sees less, calls the same rules in package graph.
//
// It touches nothing.
package policy

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/policy/schedule"
)

// Snapshot is a cluster at one moment. An object that does not exist is returned empty.
// So is one that could not be read, and whoever made the snapshot then discards the verdict.
// Nothing modifies the objects.
type Snapshot interface {
	// The pods from PodsOn and PodsIn need only what [schedule.Source] asks for, their
	// owners and their status.
	schedule.Source
	Owners
	Nodes() []*corev1.Node
	// Residents returns a node's pods, with their whole specs.
	Residents(node string) []*corev1.Pod
	EndpointSlices(namespace string) []*discoveryv1.EndpointSlice
	Budgets(namespace string) []*policyv1.PodDisruptionBudget
	Job(namespace, name string) *batchv1.Job
	Machine(namespace, name string) *Machine
	// HasAutoscaler reports whether the cluster autoscaler runs. See [AutoscalerStatus].
	HasAutoscaler() bool
}

// Owners is the part of a snapshot that says whether a pod may run twice.
type Owners interface {
	ReplicaSet(namespace, name string) *appsv1.ReplicaSet
	Deployment(namespace, name string) *appsv1.Deployment
	Claim(namespace, name string) *corev1.PersistentVolumeClaim
	Volume(name string) *corev1.PersistentVolume
	Services(namespace string) []*corev1.Service
}

// Settings is how a node's agent shuts it down.
type Settings struct {
	Policy graph.Policy
	// Release means that stopped pods are deleted, so that they can move. With EvictEarly,
	// the controller evicts them before the fence instead.
	Release, EvictEarly bool

	// RebootTimeout is how long a plain reboot waits for the controller.
	RebootTimeout time.Duration
	// Learned gives a pod the durations that the agent has measured.
	Learned func(*corev1.Pod) (_ *corev1.Pod, containers []string)
}

// Presence is how much of winddown takes part in a shutdown.
type Presence int

// The presences.
const (
	Whole Presence = iota
	// AgentAlone has no controller.
	AgentAlone
	// Absent has no agent that would act.
	Absent
)

// Shutdown is the one to judge.
type Shutdown struct {
	Settings
	Presence Presence
	// WhyAbsent goes with Absent.
	WhyAbsent string
	// AwaitsWork means that pods which run to an end are left to finish first.
	AwaitsWork bool
	// Returns means that the node boots again.
	Returns bool
	// Wait is how long the node can wait for replacements before its budget begins.
	Wait time.Duration
	// Accept has the IDs of findings that are no obstacle.
	Accept []string
}

// Predictor walks a shutdown's graph, which tells who is killed and how long each pod can wait.
type Predictor func([]graph.Pod, graph.Policy) api.Document

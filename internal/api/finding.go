package api

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// Severity ranks a finding.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	// Note is what a manifest cannot tell for sure, or what is unlikely to matter. It fails no run.
	Note Severity = "note"
)

// BySeverity sorts the most severe first.
func BySeverity(a, b Finding) int {
	order := []Severity{Error, Warning, Note}
	return slices.Index(order, a.Severity) - slices.Index(order, b.Severity)
}

// Place is a line of a file.
type Place struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
}

// Finding is a problem with how a pod or a node will stop.
//
// +kubebuilder:object:generate=true
type Finding struct {
	ID        string   `json:"id"`
	Severity  Severity `json:"severity"`
	Namespace string   `json:"namespace,omitempty"`
	Pod       string   `json:"pod,omitempty"`
	Container string   `json:"container,omitempty"`
	File      string   `json:"file,omitempty"`
	Line      int      `json:"line,omitempty"`
	// AlsoAt has the places of the same workload's other copies, in the output of plan.
	AlsoAt  []Place `json:"alsoAt,omitempty"`
	Message string  `json:"message"`
	// Remedy is a line of prose, and then lines to paste.
	Remedy string `json:"remedy"`
	// Fingerprint is its Identity, in the output of plan.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Trigger is set in a comparison, to the first one that has the finding.
	Trigger Trigger `json:"trigger,omitempty"`
}

// Identity is a hash of what f is about. It leaves out the file, the line and the wording,
// which change while the problem stays. Baselines depend on it, so it must never change.
func (f Finding) Identity() string {
	sum := sha256.Sum256([]byte(strings.Join([]string{f.ID, f.Namespace, f.Pod, f.Container}, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// Places returns all of f's, its own first.
func (f Finding) Places() []Place { return append([]Place{{f.File, f.Line}}, f.AlsoAt...) }

// Sentence is f's message, after the name of its pod.
func (f Finding) Sentence() string {
	if f.Pod == "" {
		return f.Message
	}
	return f.Namespace + "/" + f.Pod + ": " + f.Message
}

// Rule describes a kind of finding.
type Rule struct {
	ID              string
	Severity        Severity
	Summary, Detail string
}

// Finding returns one of r's, with no position.
func (r Rule) Finding(message, remedy string) Finding {
	return Finding{ID: r.ID, Severity: r.Severity, Message: message, Remedy: remedy}
}

// Diagnosis is doctor's answer.
type Diagnosis struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Graceful   bool   `json:"graceful"`
	// Enforcer is "winddown" or "kubelet", and empty unless Graceful.
	Enforcer string    `json:"enforcer,omitempty"`
	Summary  string    `json:"summary"`
	Checks   []Check   `json:"checks"`
	Findings []Finding `json:"findings"`
}

// Check is something that doctor looked at, or could not.
type Check struct {
	Name    string `json:"name"`
	Skipped bool   `json:"skipped,omitempty"`
	Detail  string `json:"detail"`
}

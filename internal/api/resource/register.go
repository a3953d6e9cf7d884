// Package resource holds winddown's custom resources. "make generate" derives their
// definitions and their DeepCopy methods from it.
//
// It touches nothing.
//
// +groupName=winddown.dev
// +versionName=v1
// +kubebuilder:object:generate=true
package resource

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of every resource here.
var GroupVersion = schema.GroupVersion{Group: "winddown.dev", Version: "v1"}

// AddToScheme registers the resources.
func AddToScheme(scheme *runtime.Scheme) {
	scheme.AddKnownTypes(GroupVersion, &NodeShutdown{}, &NodeShutdownList{}, &Roll{}, &RollList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
}

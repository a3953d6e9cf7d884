package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// shelf has all objects of one resource by some key, or is nil. It keeps them in their
// wire format, which takes a fraction of the memory, and none of the collector's time.
type shelf map[string][][]byte

type packable[T any] interface {
	pointerTo[T]
	metav1.Object
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// label says under which key of which shelf an object goes.
type label[Object any] struct {
	shelf *shelf
	key   func(Object) string
}

func byNamespace[Object metav1.Object](s *shelf) label[Object] {
	return label[Object]{s, Object.GetNamespace}
}

func byName[Object metav1.Object](s *shelf) label[Object] {
	return label[Object]{s, func(o Object) string { return o.GetNamespace() + "/" + o.GetName() }}
}

// stock fills shelves, or leaves them nil if the list is forbidden. trim may be nil.
func stock[T any, Object packable[T], List runtime.Object](ctx context.Context, objects resource[Object, List], trim func(Object), labels ...label[Object]) error {
	for _, l := range labels {
		*l.shelf = shelf{}
	}
	err := eachItem(ctx, objects.List, metav1.ListOptions{}, func(item *T) {
		object := Object(item)
		object.SetManagedFields(nil)
		if delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation); trim != nil {
			trim(object)
		}
		packed, _ := object.Marshal() // it has just been decoded
		for _, l := range labels {
			(*l.shelf)[l.key(object)] = append((*l.shelf)[l.key(object)], packed)
		}
	})
	if err == nil {
		return nil
	}
	for _, l := range labels {
		*l.shelf = nil
	}
	if apierrors.IsForbidden(err) {
		return nil
	}
	return fmt.Errorf("list %s: %w", objects.grant.resource, err)
}

// listFrom takes the objects under key from s if that is stocked, and otherwise lists them.
func listFrom[T any, Object packable[T], List runtime.Object](ctx context.Context, s shelf, key string, objects resource[Object, List], options metav1.ListOptions) ([]T, error) {
	items := make([]T, len(s[key]))
	for i, packed := range s[key] {
		if err := Object(&items[i]).Unmarshal(packed); err != nil {
			return nil, err
		}
	}
	if s != nil {
		return items, nil
	}
	if err := eachItem(ctx, objects.List, options, func(item *T) { items = append(items, *item) }); err != nil {
		return nil, fmt.Errorf("list %s: %w", objects.grant.resource, err)
	}
	return items, nil
}

// getFrom asks the API server for an object that s lacks, since it may be newer than s.
func getFrom[T any, Object packable[T], List runtime.Object](ctx context.Context, s shelf, name string, objects resource[Object, List]) (Object, error) {
	if packed := s[objects.grant.namespace+"/"+name]; len(packed) > 0 {
		object := objects.newObject()
		return object, object.Unmarshal(packed[0])
	}
	return objects.Get(ctx, name)
}

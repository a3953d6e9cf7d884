package reader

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
	*T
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
func stock[T any, Object packable[T], List runtime.Object](s *Snapshot, resource string, list lister[List], trim func(Object), labels ...label[Object]) {
	for _, l := range labels {
		*l.shelf = shelf{}
	}
	err := eachItem(s.ctx, list, metav1.ListOptions{}, func(item *T) {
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
		return
	}
	for _, l := range labels {
		*l.shelf = nil
	}
	if !apierrors.IsForbidden(err) {
		s.note("list "+resource, err)
	}
}

// listFrom takes the objects under key from a shelf that is stocked, and otherwise lists them.
func listFrom[T any, Object packable[T], List runtime.Object](s *Snapshot, resource string, from shelf, key string, list lister[List], options metav1.ListOptions) []*T {
	items := make([]*T, len(from[key]))
	for i, packed := range from[key] {
		items[i] = new(T)
		s.note("unpack "+resource, Object(items[i]).Unmarshal(packed))
	}
	if from == nil && s.err == nil {
		s.note("list "+resource, eachItem(s.ctx, list, options, func(item *T) { items = append(items, item) }))
	}
	return items
}

// getFrom asks the API server for an object that the shelf lacks, since it may be newer than the shelf.
func getFrom[T any, Object packable[T]](s *Snapshot, resource string, from shelf, namespace, name string, get func(context.Context, string, metav1.GetOptions) (Object, error)) Object {
	object := Object(new(T))
	if packed := from[namespace+"/"+name]; len(packed) > 0 {
		s.note("unpack "+resource, object.Unmarshal(packed[0]))
	} else if s.err == nil {
		found, err := get(s.ctx, name, metav1.GetOptions{})
		if err == nil {
			return found
		} else if !apierrors.IsNotFound(err) {
			s.note(fmt.Sprintf("get %s %s", resource, name), err)
		}
	}
	return object
}

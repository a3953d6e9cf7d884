package kube

import (
	"cmp"
	"context"
	"errors"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// AwaitUnlisted returns once no EndpointSlice of the namespace has one of pods
// as serving. With an error come the pods that it cannot vouch for. It needs
// the optional role.
func (c *Client) AwaitUnlisted(ctx context.Context, namespace string, pods []types.UID) ([]types.UID, error) {
	list, err := c.endpointSlices(ctx, namespace)
	if err != nil {
		return pods, err
	}
	serving, awaited := listing{}, sets.New(pods...)
	for i := range list.Items {
		serving.set(&list.Items[i], awaited)
	}
	if len(serving) == 0 {
		return nil, nil
	}

	a, err := c.connect()
	if err != nil {
		return serving.pods(), err
	}
	w, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: a.endpointSlices(namespace).Watch})
	if err != nil {
		return serving.pods(), err
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		slice, ok := event.Object.(*discoveryv1.EndpointSlice)
		if !ok {
			break
		}
		if event.Type == watch.Deleted {
			slice.Endpoints = nil
		}
		if serving.set(slice, awaited); len(serving) == 0 {
			return nil, nil
		}
	}
	return serving.pods(), errors.New("an EndpointSlice still has it as serving")
}

// IsServing goes by "ready" where a slice does not say, and takes no word at all for a yes.
func IsServing(e discoveryv1.Endpoint) bool {
	return *cmp.Or(e.Conditions.Serving, e.Conditions.Ready, new(true))
}

// listing has, by slice, the pods of interest that are serving.
type listing map[string][]types.UID

func (l listing) set(slice *discoveryv1.EndpointSlice, pods sets.Set[types.UID]) {
	delete(l, slice.Name)
	for _, e := range slice.Endpoints {
		if e.TargetRef != nil && pods.Has(e.TargetRef.UID) && IsServing(e) {
			l[slice.Name] = append(l[slice.Name], e.TargetRef.UID)
		}
	}
}

func (l listing) pods() []types.UID {
	var all []types.UID
	for _, pods := range l {
		all = append(all, pods...)
	}
	return all
}

package controller

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/winddown-dev/winddown/internal/controller/fleet"
)

// undoMemory is how long a pod has to be replaced.
const undoMemory = 24 * time.Hour

// debts has the pods that went away with a handover not undone, which a successor of the
// same name then owes. The zero value is ready for use.
type debts struct {
	mu   sync.Mutex
	gone map[types.NamespacedName]gonePod
}

type gonePod struct {
	uid types.UID
	at  time.Time
}

func nameOf(pod *fleet.PodDigest) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// noteGone is an informer's DeleteFunc.
func (d *debts) noteGone(object any) {
	if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	pod := fleet.DigestPod(object.(*corev1.Pod))
	if !pod.UndoOwed || pod.Owner == "ReplicaSet" { // whose pods never come back by name
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.gone == nil {
		d.gone = map[types.NamespacedName]gonePod{}
	}
	d.gone[nameOf(pod)] = gonePod{pod.UID, time.Now()}
}

func (d *debts) names() []types.NamespacedName {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.gone, func(_ types.NamespacedName, gone gonePod) bool { return time.Since(gone.at) > undoMemory })
	return slices.Collect(maps.Keys(d.gone))
}

func (d *debts) owesUndo(pod *fleet.PodDigest) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	gone, ok := d.gone[nameOf(pod)]
	return ok && gone.uid != pod.UID && !pod.UndoOwed
}

func (d *debts) settle(pod *fleet.PodDigest) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.gone, nameOf(pod))
}

package probes

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Pod is what a [Table] needs to know of a pod.
type Pod struct {
	// Spec has the probes and gates, and in its status the kubelet's results.
	Spec *corev1.Pod
	// Guessed says that Spec was pieced together, and lacks the probes.
	Guessed bool
	// IPs has the primary address first.
	IPs []string
	// Running has the running containers, by name.
	Running     map[string]Instance
	Terminating bool
	// OffNode says that the table is not on the node's network. The kubelet's
	// result then stands in for a probe that names a host, such as 127.0.0.1.
	OffNode bool
}

// Instance is one run of a container.
type Instance struct {
	ID        string
	StartedAt time.Time
}

// Address is the state of one IP of one pod. Pods on the host network share
// an IP, so it takes IP and UID to name an address.
type Address struct {
	IP        string `json:"ip"`
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	UID       string `json:"uid"`
	Ports     []Port `json:"ports"`
	// Ready is Serving and not Terminating.
	Ready       bool `json:"ready"`
	Serving     bool `json:"serving"`
	Terminating bool `json:"terminating"`
	// Reason says why the address is not ready.
	Reason string `json:"reason"`
	// Since is when Ready, Serving or Terminating last changed.
	Since time.Time `json:"since"`
}

// Port is a port that one of the pod's containers declares.
type Port struct {
	Name string `json:"name"`
	Port int32  `json:"port"`
}

// Addresses lists every address, by namespace and pod.
type Addresses struct {
	Ready    []Address `json:"addresses"`
	NotReady []Address `json:"notReadyAddresses"`
}

// Table probes each address of each pod separately, where the kubelet probes
// only the primary one.
type Table struct {
	execer Execer
	wg     sync.WaitGroup

	mu        sync.Mutex
	pods      map[string]*entry // by UID
	workers   map[workerKey]*worker
	changed   chan struct{}
	addresses *Addresses // nil when it has to be listed anew
}

type entry struct {
	Pod
	addresses []Address
}

type workerKey struct {
	containerID, ip string
	startup         bool
}

type worker struct {
	cancel context.CancelFunc
	err    error
	// wanted marks, during an Update, the workers that stay.
	wanted bool
}

// NewTable returns an empty Table. With a nil execer it runs no exec probes,
// and the kubelet's last result stands in for them.
func NewTable(execer Execer) *Table {
	return &Table{execer: execer, workers: map[workerKey]*worker{}, changed: make(chan struct{})}
}

// Update replaces the table's pods. Probes of containers that it already knows carry on.
func (t *Table) Update(pods []Pod) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range t.workers {
		w.wanted = false
	}
	before := t.pods
	t.pods = make(map[string]*entry, len(pods))
	for _, pod := range pods {
		uid, e := string(pod.Spec.UID), &entry{Pod: pod}
		if old := before[uid]; old != nil {
			e.addresses = old.addresses
		}
		delete(before, uid)
		t.pods[uid] = e
		t.judge(e)
	}
	if len(before) > 0 {
		t.notify()
	}
	for key, w := range t.workers {
		if !w.wanted {
			w.cancel()
			delete(t.workers, key)
		}
	}
}

// Close empties the table and waits for its probes to end.
func (t *Table) Close() {
	t.Update(nil)
	t.wg.Wait()
}

// Addresses returns the table, which the caller must not modify, and a channel
// that closes on the next change.
func (t *Table) Addresses() (Addresses, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.addresses == nil {
		var all []Address
		for _, e := range t.pods {
			all = append(all, e.addresses...)
		}
		slices.SortStableFunc(all, func(a, b Address) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.UID, b.UID))
		})
		t.addresses = &Addresses{Ready: []Address{}, NotReady: []Address{}}
		for _, a := range all {
			if a.Ready {
				t.addresses.Ready = append(t.addresses.Ready, a)
			} else {
				t.addresses.NotReady = append(t.addresses.NotReady, a)
			}
		}
	}
	return *t.addresses, t.changed
}

func (t *Table) notify() {
	close(t.changed)
	t.changed, t.addresses = make(chan struct{}), nil
}

// judge brings e's addresses up to date.
func (t *Table) judge(e *entry) {
	var addresses []Address
	for _, ip := range e.IPs {
		a := Address{
			IP: ip, Namespace: e.Spec.Namespace, Pod: e.Spec.Name, UID: string(e.Spec.UID), Ports: ports(e.Spec),
			Terminating: e.Terminating, Reason: t.obstacle(e.Pod, ip), Since: time.Now().UTC().Truncate(time.Second),
		}
		a.Serving = a.Reason == ""
		a.Ready = a.Serving && !a.Terminating
		if a.Terminating {
			a.Reason = cmp.Or(a.Reason, "the pod is terminating")
		}
		for _, old := range e.addresses {
			if old.IP == ip && old.Serving == a.Serving && old.Terminating == a.Terminating {
				a.Since = old.Since
			}
		}
		addresses = append(addresses, a)
	}
	if !reflect.DeepEqual(addresses, e.addresses) {
		e.addresses = addresses
		t.notify()
	}
}

// result returns the state of a probe, and starts it if need be.
func (t *Table) result(uid string, key workerKey, target Target, p *corev1.Probe, startedAt time.Time) error {
	if w := t.workers[key]; w != nil {
		w.wanted = true
		return w.err
	}
	ctx, cancel := context.WithCancel(context.Background())
	w := &worker{cancel: cancel, err: errNoResult, wanted: true}
	t.workers[key] = w
	t.wg.Go(func() {
		defer cancel()
		target.repeat(ctx, p, startedAt, func(err error) bool {
			t.mu.Lock()
			defer t.mu.Unlock()
			changed := err != nil || w.err != nil
			w.err = err
			if e := t.pods[uid]; e != nil && changed {
				t.judge(e)
			}
			return !key.startup || err != nil
		})
	})
	return w.err
}

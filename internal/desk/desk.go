// Package desk is a person's side of a roll. It forecasts, creates, follows and steers Rolls
// with that person's own credentials, and leaves every reboot to the controller.
//
// It touches Rolls, and reads the rest of the cluster.
package desk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/reader"
	"github.com/winddown-dev/winddown/internal/roll"
)

const (
	// A Roll is read again after pollInterval, and pollEach more for each of its nodes.
	pollInterval, pollEach = 500 * time.Millisecond, time.Millisecond
	// answerTime is how long the controller gets to take note of a change. It allows for a new leader.
	answerTime = 30 * time.Second
)

var errNoController = errors.New("no winddown controller runs in this cluster. To install it, run:\n" + api.InstallController)

// Desk is the way to one cluster.
type Desk struct {
	reader *reader.Reader
	client client.Client
}

// New finds credentials as kubectl does.
func New(q reader.Query) (*Desk, error) {
	r, err := reader.New(q)
	if err != nil {
		return nil, err
	}
	c, err := kube.NewOwnClient(r.Config, nil)
	return &Desk{r, c}, err
}

// Forecast only reads. Without the right to list NodeShutdowns it guesses the boot times, and says so.
func (d *Desk) Forecast(ctx context.Context, terms roll.Terms) (api.RollPlan, error) {
	var list resource.NodeShutdownList
	err := d.client.List(ctx, &list)
	if client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
		return api.RollPlan{}, fmt.Errorf("list nodeshutdowns: %w", err)
	}
	shutdowns := map[string]*resource.NodeShutdown{}
	for i := range list.Items {
		shutdowns[list.Items[i].Name] = &list.Items[i]
	}
	plan, planErr := roll.Forecast(d.reader.Snapshot(ctx), shutdowns, terms)
	if apierrors.IsForbidden(err) {
		plan.Guesses = append(plan.Guesses, "These credentials may not list nodeshutdowns.winddown.dev, which have the boot times.")
	}
	return plan, planErr
}

// Begin creates a Roll, unless that could not run. One with a window waits for the others by itself.
func (d *Desk) Begin(ctx context.Context, spec resource.RollSpec, terms roll.Terms) (*resource.Roll, error) {
	snapshot := d.reader.Snapshot(ctx)
	if err := cmp.Or(snapshot.Err(), terms.Verify(snapshot.Nodes())); err != nil {
		return nil, err
	} else if !check.HasController(snapshot) {
		return nil, cmp.Or(snapshot.Err(), errNoController)
	}
	rolls, err := d.list(ctx)
	if err != nil {
		return nil, err
	} else if other := roll.Holder(rolls); other != nil && spec.Window == nil {
		return nil, fmt.Errorf("roll %s is %s, and one roll runs at a time: see \"winddown roll status\", or end it with \"winddown roll cancel\"", other.Name, other.Status.Phase)
	}
	r := &resource.Roll{ObjectMeta: metav1.ObjectMeta{GenerateName: "roll-"}, Spec: spec}
	return r, d.client.Create(ctx, r)
}

// list has the newest first.
func (d *Desk) list(ctx context.Context) (rolls []*resource.Roll, _ error) {
	var list resource.RollList
	if err := d.client.List(ctx, &list); apierrors.IsNotFound(err) {
		return nil, errNoController
	} else if err != nil {
		return nil, fmt.Errorf("list rolls: %w", err)
	}
	for i := range list.Items {
		rolls = append(rolls, &list.Items[i])
	}
	slices.SortFunc(rolls, func(a, b *resource.Roll) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return rolls, nil
}

// Find returns the Roll of that name. Without a name it is the one that holds the others up,
// or else the only one that is not over. If all are over, it is the newest.
func (d *Desk) Find(ctx context.Context, name string) (*resource.Roll, error) {
	if name != "" {
		var r resource.Roll
		return &r, d.client.Get(ctx, client.ObjectKey{Name: name}, &r)
	}
	rolls, err := d.list(ctx)
	open := slices.DeleteFunc(slices.Clone(rolls), func(r *resource.Roll) bool { return r.Status.Phase.IsOver() })
	switch holder := roll.Holder(rolls); {
	case len(rolls) == 0:
		return nil, cmp.Or(err, errors.New(`the cluster has no roll: "winddown roll --all-nodes --dry-run" shows how one would go`))
	case holder != nil:
		return holder, nil
	case len(open) > 1:
		return nil, fmt.Errorf("%d rolls are waiting, so name one: \"kubectl get rolls\" lists them", len(open))
	default:
		return append(open, rolls...)[0], nil
	}
}

// Steer changes r's spec, and returns r once the controller has taken note.
func (d *Desk) Steer(ctx context.Context, r *resource.Roll, change func(*resource.Roll)) (*resource.Roll, error) {
	if r.Status.Phase.IsOver() {
		return nil, fmt.Errorf("roll %s is %s already", r.Name, r.Status.Phase)
	}
	patch := client.MergeFrom(r.DeepCopy())
	change(r)
	if err := d.client.Patch(ctx, r, patch); err != nil {
		return nil, err
	}
	return d.Answer(ctx, r)
}

// Answer returns r once the controller has seen its spec.
func (d *Desk) Answer(ctx context.Context, r *resource.Roll) (*resource.Roll, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	answered, err := d.Follow(ctx, r, func(*resource.Roll) (bool, error) { return true, nil }, func(error) {})
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("roll %s is stored, and takes effect once the controller answers, which it has not within %s", r.Name, answerTime)
	}
	return answered, err
}

// Follow calls each with r whenever it has been read, until that is done. It outlasts an API
// server that is away, as the only one is while its node reboots, and tells away of that once.
func (d *Desk) Follow(ctx context.Context, r *resource.Roll, each func(*resource.Roll) (done bool, _ error), away func(error)) (*resource.Roll, error) {
	for wasAway := false; ; {
		if r.Status.ObservedGeneration >= r.Generation || r.Status.Phase.IsOver() {
			if done, err := each(r); done || err != nil {
				return r, err
			}
		}
		if !clock.Sleep(ctx, pollInterval+pollEach*time.Duration(len(r.Status.Nodes))) {
			return r, ctx.Err()
		}
		var next resource.Roll
		switch err := d.client.Get(ctx, client.ObjectKeyFromObject(r), &next); {
		case err == nil && next.UID == r.UID:
			r, wasAway = &next, false
		case err == nil || (apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)): // a server that is starting does not know the resource yet
			return r, fmt.Errorf("roll %s was deleted, so no further node goes down", r.Name)
		case !wasAway && ctx.Err() == nil:
			away(err)
			wasAway = true
		}
	}
}

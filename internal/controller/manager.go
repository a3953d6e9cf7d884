package controller

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	ctrl "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/controller/fleet"
	"github.com/winddown-dev/winddown/internal/controller/turns"
	"github.com/winddown-dev/winddown/internal/controller/webhook"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/policy"
	"github.com/winddown-dev/winddown/internal/web"
)

const (
	guardName = "winddown-guard"
	// surgeWorkers is enough for a drain of a full node.
	surgeWorkers = 32
	// renewDeadline is controller-runtime's default.
	renewDeadline = 10 * time.Second
)

// newManager makes no call to the API server, which may be away.
func (r *replica) newManager(ctx context.Context, config *rest.Config) (manager.Manager, error) {
	kinds := runtime.NewScheme()
	resource.AddToScheme(kinds)
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, r.Namespace, api.ControllerLease, resourcelock.ResourceLockConfig{Identity: r.name}, config, renewDeadline)
	if err := errors.Join(err, scheme.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	cache := fleet.CacheOptions()
	cache.DefaultWatchErrorHandler = func(_ context.Context, _ *toolscache.Reflector, err error) {
		r.log.Warn("cannot follow the cluster yet", zap.Error(err))
	}
	m, err := manager.New(config, manager.Options{
		Scheme: kinds, Cache: cache, Logger: logr.Discard(), Metrics: metricsserver.Options{BindAddress: "0"}, Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return knownKinds(), nil },
		// Reads go to the API server. What is watched is read through package fleet.
		NewClient: func(config *rest.Config, options client.Options) (client.Client, error) {
			options.Cache, options.FieldOwner = nil, api.Manager
			return client.New(config, options)
		},
		// A dry run must not keep a real controller from leading.
		LeaderElection: !r.DryRun, LeaderElectionResourceLockInterface: lock, LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return nil, err
	}
	return m, r.addParts(ctx, m)
}

// knownKinds spares the controller discovery, and so lets it start while the API server is away.
func knownKinds() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	for scope, kinds := range map[meta.RESTScope][]schema.GroupVersionKind{
		meta.RESTScopeRoot: {
			corev1.SchemeGroupVersion.WithKind("Node"), corev1.SchemeGroupVersion.WithKind("PersistentVolume"), resource.GroupVersion.WithKind("NodeShutdown"), resource.GroupVersion.WithKind("Roll"),
			admissionv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"), corev1.SchemeGroupVersion.WithKind("Namespace"), storagev1.SchemeGroupVersion.WithKind("CSINode"),
		},
		meta.RESTScopeNamespace: {
			corev1.SchemeGroupVersion.WithKind("Pod"), corev1.SchemeGroupVersion.WithKind("Service"), corev1.SchemeGroupVersion.WithKind("Secret"), corev1.SchemeGroupVersion.WithKind("ConfigMap"), policy.MachineKind,
			corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), appsv1.SchemeGroupVersion.WithKind("Deployment"),
			batchv1.SchemeGroupVersion.WithKind("Job"), discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"), policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"),
		},
	} {
		for _, kind := range kinds {
			mapper.Add(kind, scope)
		}
	}
	return mapper
}

func (r *replica) addParts(ctx context.Context, m manager.Manager) error {
	cluster, err := fleet.New(ctx, m.GetCache(), m.GetClient())
	if err != nil {
		return err
	}
	pods, err := m.GetCache().GetInformer(ctx, &corev1.Pod{})
	if err == nil {
		_, err = pods.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: r.debts.noteGone})
	}
	record := recorder{api: r.api, actions: r.metrics.actions, dryRun: r.DryRun, log: r.log}
	surges := &surger{recorder: record, policy: r.Policy, client: m.GetClient(), fleet: cluster, deletions: r.deletions, replacedAt: expiring.NewExpiring()}
	queue := &turns.Queue{
		Scheduler: turns.Scheduler{Limits: r.Turns, NoSurges: r.SurgeTimeout == 0}, Client: m.GetClient(), Surge: surges.forTurn, Evict: r.drain, Stages: r.metrics.stages, Rolls: r.metrics.rolls, Log: r.log,
		Snapshot: func(ctx context.Context) turns.Snapshot { return cluster.Snapshot(ctx) },
	}
	if surges.turnLasts = queue.Lasts; !r.DryRun {
		err = errors.Join(err, queue.AddTo(m))
	}
	if r.GuardListen != "" {
		err = errors.Join(err, r.addGuard(m, cluster, surges))
	}
	surging := predicate.NewPredicateFuncs(func(pod client.Object) bool { return fleet.DigestPod(pod.(*corev1.Pod)).Surging() })
	return errors.Join(err,
		builder.ControllerManagedBy(m).Named("surges").For(&corev1.Pod{}, builder.WithPredicates(surging)).WithOptions(ctrl.Options{MaxConcurrentReconciles: surgeWorkers}).Complete(surges),
		m.Add(&sweeper{recorder: record, policy: r.Policy, client: m.GetClient(), fleet: cluster, debts: &r.debts, deletions: r.deletions, metrics: r.metrics}),
		m.Add(onEveryReplica(func(ctx context.Context) error {
			r.synced.Store(true)
			defer r.synced.Store(false)
			<-ctx.Done()
			return nil
		})),
	)
}

// drain leaves a pod's handover to the guard, since the agent will not see the pod stop.
func (r *replica) drain(ctx context.Context, pod *corev1.Pod) error {
	if pod.Annotations[api.HandoverAnnotation] != "" {
		return r.api.Evict(ctx, kube.RefOf(pod))
	}
	return r.api.Drain(ctx, kube.RefOf(pod))
}

// onEveryReplica starts once the cluster has been listed, whether or not the replica leads.
type onEveryReplica func(context.Context) error

func (f onEveryReplica) Start(ctx context.Context) error { return f(ctx) }
func (onEveryReplica) NeedLeaderElection() bool          { return false }

func (r *replica) addGuard(m manager.Manager, cluster *fleet.Fleet, surges *surger) error {
	certificates := &webhook.Certificates{Store: webhook.Stored{Client: m.GetClient(), Namespace: r.Namespace, Name: guardName}, Log: r.log}
	guard := &webhook.Guard{
		Cluster: r.api, Fleet: cluster, WhyNoSurge: surges.whyNoSurge, SurgeTimeout: r.SurgeTimeout, Log: r.log,
		Observe: func(verdict string) { r.metrics.verdicts.WithLabelValues(verdict).Inc() },
	}
	return errors.Join(
		m.Add(onEveryReplica(func(ctx context.Context) error {
			certificates.Run(ctx)
			return nil
		})),
		m.Add(onEveryReplica(func(ctx context.Context) error {
			listener, err := net.Listen("tcp", r.GuardListen)
			if err != nil {
				return err
			}
			return web.Serve(ctx, listener, &tls.Config{GetCertificate: certificates.Get, MinVersion: tls.VersionTLS12}, certificates.OnlyAPIServer(&admission.Webhook{Handler: guard}))
		})),
	)
}

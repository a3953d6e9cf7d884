package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/node/history"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/reader"
	"github.com/winddown-dev/winddown/internal/render"
	"github.com/winddown-dev/winddown/ordering"
)

// planInput is the flags that say which pods to plan, under which kubelet.
type planInput struct {
	files          *manifest.Input
	values, set    []string
	quiet          bool
	query          reader.Query
	kubeletConfig  string
	kubeletVersion string
}

// whatIf is what they come to.
type whatIf struct {
	set     *manifest.Set
	version ordering.KubeletVersion
	// kubelet has graceful node shutdown off, as by default, unless it is known.
	kubelet      kubelet.Config
	kubeletKnown bool
	// policy is the config that a node has published, and learned has, for each pod, the
	// containers whose durations that node has measured.
	policy  string
	learned [][]string
	// sizing is set for a whole node.
	sizing *api.Sizing
}

func (in *planInput) bind(cmd *cobra.Command) {
	in.files = inputFor(cmd, "pods, workloads or lists")
	f := cmd.Flags()
	f.StringArrayVarP(&in.files.Kustomizations, "kustomize", "k", nil, "a directory to build with kustomize, or else with kubectl")
	f.StringArrayVar(&in.files.Charts, "chart", nil, "a chart's directory or archive, to render with helm")
	f.StringArrayVar(&in.values, "values", nil, "a file of values for --chart")
	f.StringArrayVar(&in.set, "set", nil, "a value for --chart, as KEY=VALUE")
	f.StringArrayVar((*[]string)(&in.files.Exclude), "exclude", nil, `files or directories to pass over, such as "testdata" or "apps/**/*.json"`)
	f.BoolVarP(&in.quiet, "quiet", "q", false, "print only findings and errors")
	f.StringVar(&in.query.Node, "node", "", "read the pods of this node, and its kubelet's version and config")
	f.StringVarP(&in.query.Namespace, "namespace", "n", "", "read the pods of this namespace (default: the context's); with --chart, the release's")
	f.BoolVarP(&in.query.AllNamespaces, "all-namespaces", "A", false, "read the pods of all namespaces")
	f.StringVarP(&in.query.Selector, "selector", "l", "", "read only the pods with these labels")
	bindCredentials(f, &in.query)
	f.StringVar(&in.kubeletConfig, "kubelet-config", "", "the KubeletConfiguration, for its node shutdown")
	f.StringVar(&in.kubeletVersion, "kubelet-version", "", "the kubelet to model, such as 1.30.3, from 1.28 on (default: a current one)")
	for _, flag := range []string{"node", "namespace", "all-namespaces", "selector"} {
		cmd.MarkFlagsMutuallyExclusive("filename", flag)
		cmd.MarkFlagsMutuallyExclusive("kustomize", flag)
		if flag != "namespace" {
			cmd.MarkFlagsMutuallyExclusive("chart", flag)
		}
	}
}

func (in *planInput) read(cmd *cobra.Command, trigger api.Trigger, compare bool) (w whatIf, err error) {
	if w.version, err = parseKubeletVersion(in.kubeletVersion); err != nil {
		return w, err
	}
	if w.kubeletKnown = in.kubeletConfig != ""; w.kubeletKnown {
		if w.kubelet, err = kubelet.ReadConfig(in.kubeletConfig); err != nil {
			return w, err
		}
	}
	byKubelet := compare || trigger == api.NodeShutdown
	switch files := in.files; {
	case len(files.Charts) == 0 && len(in.values)+len(in.set) > 0:
		err = errors.New("--values and --set apply to --chart only")
	case len(files.Paths)+len(files.Kustomizations)+len(files.Charts) > 0:
		w.set, err = in.readFiles(cmd)
	case len(files.Exclude) > 0:
		err = errors.New("--exclude applies to -f only")
	default:
		err = in.readCluster(cmd, &w, byKubelet)
	}
	switch {
	case err != nil || !byKubelet:
	case !w.kubeletKnown && !compare:
		err = errors.New("--trigger node-shutdown needs --kubelet-config")
	case in.quiet:
	case w.kubeletKnown:
		warnOfPriorities(cmd, w.set)
	default:
		say(cmd, "warning: without --kubelet-config, graceful node shutdown is taken to be off, as by default")
	}
	return w, err
}

// readFiles leaves out each broken manifest, for the command to fail by once it has planned the rest.
func (in *planInput) readFiles(cmd *cobra.Command) (*manifest.Set, error) {
	files := *in.files
	files.SkipFaulty = true
	for _, path := range in.values {
		files.HelmFlags = append(files.HelmFlags, "--values="+path)
	}
	for _, value := range in.set {
		files.HelmFlags = append(files.HelmFlags, "--set="+value)
	}
	if in.query.Namespace != "" {
		files.HelmFlags = append(files.HelmFlags, "--namespace="+in.query.Namespace)
	}
	set, err := loadReadable(cmd, files)
	if !in.quiet {
		warn(cmd, set.Warnings...)
	}
	if err != nil {
		_ = render.Input(cmd.ErrOrStderr(), set.Input) // it only explains err
	}
	return set, err
}

// readCluster goes on with a warning if it may read only the pods.
func (in *planInput) readCluster(cmd *cobra.Command, w *whatIf, byKubelet bool) error {
	ctx := cmd.Context()
	if err := refuseEmptyNode(cmd, in.query.Node); err != nil {
		return err
	}
	cluster, err := reader.New(in.query)
	if errors.Is(err, reader.ErrNoKubeconfig) {
		return fmt.Errorf("%w, or name manifests with -f", err)
	} else if err != nil {
		return err
	}
	pods, err := cluster.Pods(ctx)
	if err != nil {
		return err
	} else if len(pods) == 0 {
		return errors.New("no running pod of the cluster matches")
	}
	services, err := cluster.Services(ctx)
	warn(cmd, err)
	w.set = manifest.Of(pods, services)

	if in.query.Node != "" {
		warn(cmd, in.readNode(ctx, cluster, w))
	}
	if in.query.Node != "" && byKubelet && !w.kubeletKnown {
		text, err := cluster.KubeletConfig(ctx)
		if err == nil {
			w.kubelet, err = kubelet.ParseConfig("configz", text)
		}
		w.kubeletKnown, w.kubelet.File = err == nil, ""
		warn(cmd, err)
	}
	return nil
}

// readNode takes from the Node its kubelet's version, and what its agent has published.
func (in *planInput) readNode(ctx context.Context, cluster *reader.Reader, w *whatIf) error {
	node, err := cluster.Node(ctx)
	if err != nil {
		return err
	}
	if in.kubeletVersion == "" {
		w.version, err = parseKubeletVersion(node.Status.NodeInfo.KubeletVersion)
	}
	var past history.Past
	w.policy = node.Annotations[api.SettingsAnnotation]
	if durations := node.Annotations[api.DurationsAnnotation]; durations != "" {
		err = errors.Join(err, json.Unmarshal([]byte(durations), &past))
	}
	w.learned = make([][]string, len(w.set.Pods))
	for i, pod := range w.set.Pods {
		w.set.Pods[i].Pod, w.learned[i] = past.Apply(pod.Pod)
	}
	return err
}

func warnOfPriorities(cmd *cobra.Command, set *manifest.Set) {
	for _, p := range set.Pods {
		_, system := podspec.SystemPriorities[p.Spec.PriorityClassName]
		if p.Spec.PriorityClassName != "" && p.Spec.Priority == nil && !system && !podspec.IsStatic(p.Pod) {
			say(cmd, fmt.Sprintf("warning: %s:%d: PriorityClass %q is not in the input, so priority 0 is assumed", p.File, p.Line, p.Spec.PriorityClassName))
		}
	}
	if slices.ContainsFunc(set.Pods, func(p manifest.Pod) bool {
		return p.Annotations[podspec.ConfigMirror] != "" && podspec.Priority(p.Pod) != 0
	}) {
		say(cmd, `warning: a mirror pod may show a priority that its manifest lacks, and the kubelet goes by the manifest: plan that too, or run "winddown doctor" on the node`)
	}
}

func parseKubeletVersion(text string) (ordering.KubeletVersion, error) {
	if text == "" {
		return 0, nil
	}
	return plan.ParseKubeletVersion(text)
}

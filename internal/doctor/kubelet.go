package doctor

import (
	"cmp"
	"context"
	"strings"

	"github.com/winddown-dev/winddown/internal/node/kubelet"
)

func (f *facts) readKubelet(ctx context.Context, node Node) (err error) {
	var setup kubelet.Setup
	if !f.live {
		setup = kubelet.InImage(f.root)
	} else if f.process, _ = node.Live.Kubelet(ctx); f.process.PID != 0 { // the check of the fence reports an error
		setup = f.process.Setup()
	} else {
		setup = kubelet.Installed(f.root, node.Live.KubeletUnit)
	}
	f.kubeletUnit = cmp.Or(strings.TrimSuffix(setup.Unit, ".service"), "kubelet")
	if node.KubeletConfig == "" {
		f.kubelet, err = setup.Config()
	} else {
		f.kubelet, err = kubelet.ReadConfig(node.KubeletConfig)
		f.kubelet = setup.Override(f.kubelet)
	}
	return err
}

// replaced reports whether winddown has taken over from the kubelet's own shutdown or,
// in an image, will.
func (f *facts) replaced() bool {
	return f.agent.ReplacesKubelet && !f.holds("kubelet") && (f.agentRuns || !f.live)
}

package volumes

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/winddown-dev/winddown/internal/node/trust"
)

// infoTimeout keeps a plugin that hangs from hiding the others.
const infoTimeout = time.Second

// socket is that of a kubelet's plugin, as the kubelet with that root names it.
type socket struct{ root, path string }

// findDriver asks the plugins in the kubelet's registry who they are, as the kubelet does.
func findDriver(ctx context.Context, root, kubeletDir, name string) (socket, error) {
	registry := kubeletDir + "/plugins_registry"
	dir, err := trust.Resolve(root, registry)
	if err != nil {
		return socket{}, fmt.Errorf("find CSI driver %s: %w", name, err)
	}
	var likely, others []socket
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error { // what cannot be read has no driver
		if s := (socket{root, registry + "/" + path}); err == nil && entry.Type() == fs.ModeSocket && strings.Contains(path, name) {
			likely = append(likely, s)
		} else if err == nil && entry.Type() == fs.ModeSocket {
			others = append(others, s)
		}
		return nil
	})
	for _, s := range slices.Concat(likely, others) {
		asking, cancel := context.WithTimeout(ctx, infoTimeout)
		info, _ := s.call(asking, "/pluginregistration.Registration/GetInfo") // a plugin that has ended leaves its socket
		cancel()
		if kind, plugin, endpoint := info.text(1), info.text(2), info.text(3); kind == "CSIPlugin" && plugin == name {
			return socket{root, cmp.Or(endpoint, s.path)}, nil
		}
	}
	return socket{}, fmt.Errorf("CSI driver %s does not answer in %s", name, registry)
}

func (s socket) unpublish(ctx context.Context, handle, target string) error {
	_, err := s.call(ctx, "/csi.v1.Node/NodeUnpublishVolume", handle, target)
	return err
}

// unstage does nothing for a driver that does not stage.
func (s socket) unstage(ctx context.Context, handle, path string) error {
	const stageUnstageVolume = 1
	answer, err := s.call(ctx, "/csi.v1.Node/NodeGetCapabilities")
	if slices.ContainsFunc(answer.fields(1), func(capability message) bool {
		return slices.ContainsFunc(capability.fields(1), func(rpc message) bool { return rpc.number(1) == stageUnstageVolume })
	}) {
		_, err = s.call(ctx, "/csi.v1.Node/NodeUnstageVolume", handle, path)
	}
	return err
}

// call sends a request whose fields are strings, numbered from 1. Four such calls do not
// earn the generated code of all of CSI a place in the binary.
func (s socket) call(ctx context.Context, method string, fields ...string) (message, error) {
	conn, err := grpc.NewClient("passthrough:///localhost", grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithContextDialer(s.dial))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	var encoded []byte
	for i, field := range fields {
		encoded = protowire.AppendString(protowire.AppendTag(encoded, protowire.Number(i+1), protowire.BytesType), field)
	}
	var request, answer emptypb.Empty
	request.ProtoReflect().SetUnknown(encoded)
	if err := conn.Invoke(ctx, method, &request, &answer); err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Base(method), err)
	}
	return message(answer.ProtoReflect().GetUnknown()), nil
}

// dial goes through the open directory, as the way from here may be too long for an address.
func (s socket) dial(ctx context.Context, _ string) (net.Conn, error) {
	path, err := trust.Resolve(s.root, s.path)
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}

// message is in the wire format of protocol buffers.
type message []byte

// fields returns each value of a field, without its tag and length.
func (m message) fields(want protowire.Number) (values []message) {
	for len(m) > 0 {
		number, kind, size := protowire.ConsumeField(m)
		if size < 0 {
			break
		}
		if number == want {
			_, _, tag := protowire.ConsumeTag(m)
			value := m[tag:size]
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			values = append(values, value)
		}
		m = m[size:]
	}
	return values
}

func (m message) last(field protowire.Number) message {
	if values := m.fields(field); len(values) > 0 {
		return values[len(values)-1]
	}
	return nil
}

func (m message) text(field protowire.Number) string { return string(m.last(field)) }

func (m message) number(field protowire.Number) uint64 {
	n, _ := protowire.ConsumeVarint(m.last(field))
	return n
}

//go:build linux

// Command csidriver is the node plugin of a CSI driver for disks that need attaching. A
// volume is the block device /dev/disks/HANDLE, which the test attaches. It has ext4 on
// it, or is used raw.
//
//	csidriver NODE CALL_LOG
//
// Each call that changed something is noted in CALL_LOG as "VERB HANDLE".
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

const (
	name     = "disk.winddown.test"
	endpoint = "/var/lib/kubelet/plugins/" + name + "/csi.sock"
	registry = "/var/lib/kubelet/plugins_registry/" + name + "-reg.sock"
)

func main() {
	plugin, registrar := grpc.NewServer(), grpc.NewServer()
	csi.RegisterNodeServer(plugin, &driver{node: os.Args[1], callLog: os.Args[2]})
	registration.RegisterRegistrationServer(registrar, announcer{})
	serve(plugin, endpoint)
	serve(registrar, registry)
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM)
	defer stop()
	<-ctx.Done()
	registrar.Stop()
	plugin.Stop()
}

func serve(server *grpc.Server, path string) {
	_ = os.Remove(path) // a killed driver leaves it
	mkdirErr := os.MkdirAll(filepath.Dir(path), 0o755)
	listener, err := net.Listen("unix", path)
	if err != nil {
		log.Fatal(errors.Join(mkdirErr, err))
	}
	go func() { log.Print(server.Serve(listener)) }()
}

type announcer struct {
	registration.UnimplementedRegistrationServer
}

func (announcer) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: name, Endpoint: endpoint, SupportedVersions: []string{"1.0.0"}}, nil
}

func (announcer) NotifyRegistrationStatus(context.Context, *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}

type driver struct {
	csi.UnimplementedNodeServer
	node, callLog string
}

func (d *driver) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: d.node}, nil
}

func (*driver) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	stages := &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME}
	return &csi.NodeGetCapabilitiesResponse{Capabilities: []*csi.NodeServiceCapability{{Type: &csi.NodeServiceCapability_Rpc{Rpc: stages}}}}, nil
}

// NodeStageVolume mounts a file system at the staging path, or a raw device below it.
func (d *driver) NodeStageVolume(_ context.Context, r *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	disk, at := "/dev/disks/"+r.GetVolumeId(), r.GetStagingTargetPath()
	if r.GetVolumeCapability().GetBlock() != nil {
		return &csi.NodeStageVolumeResponse{}, d.mount("stage "+r.GetVolumeId(), disk, at+"/device", "")
	}
	return &csi.NodeStageVolumeResponse{}, d.mount("stage "+r.GetVolumeId(), disk, at, "ext4")
}

func (d *driver) NodePublishVolume(_ context.Context, r *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	staged := r.GetStagingTargetPath()
	if r.GetVolumeCapability().GetBlock() != nil {
		staged += "/device"
	}
	if !mounted(staged) {
		return nil, fmt.Errorf("%s is not staged", r.GetVolumeId())
	}
	return &csi.NodePublishVolumeResponse{}, d.mount("publish "+r.GetVolumeId(), staged, r.GetTargetPath(), "")
}

func (d *driver) NodeUnpublishVolume(_ context.Context, r *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	return &csi.NodeUnpublishVolumeResponse{}, d.unmount("unpublish "+r.GetVolumeId(), r.GetTargetPath(), true)
}

func (d *driver) NodeUnstageVolume(_ context.Context, r *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	call, at := "unstage "+r.GetVolumeId(), r.GetStagingTargetPath()
	return &csi.NodeUnstageVolumeResponse{}, errors.Join(d.unmount(call, at+"/device", true), d.unmount(call, at, false))
}

func mounted(path string) bool {
	table, _ := os.ReadFile("/proc/self/mountinfo") // without it, the mount will say what is wrong
	return strings.Contains(string(table), " "+path+" ")
}

// mount binds source if there is no kind of file system.
func (d *driver) mount(call, source, target, kind string) error {
	info, err := os.Stat(source)
	if err != nil || mounted(target) {
		return err
	}
	var flags uintptr
	if kind == "" {
		flags = unix.MS_BIND
	}
	if kind != "" || info.IsDir() {
		err = os.MkdirAll(target, 0o750)
	} else {
		err = os.WriteFile(target, nil, 0o600)
	}
	if err := errors.Join(err, unix.Mount(source, target, kind, flags, "")); err != nil {
		return err
	}
	return d.note(call)
}

func (d *driver) unmount(call, target string, remove bool) error {
	if mounted(target) {
		if err := unix.Unmount(target, 0); err != nil {
			return err
		}
		if err := d.note(call); err != nil {
			return err
		}
	}
	if !remove {
		return nil
	}
	if err := os.Remove(target); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func (d *driver) note(call string) error {
	f, err := os.OpenFile(d.callLog, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, call)
	return errors.Join(err, f.Close())
}

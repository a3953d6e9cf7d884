package main

import (
	"cmp"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/goreleaser/nfpm/v2"
	"github.com/goreleaser/nfpm/v2/deb"
	nfpmfiles "github.com/goreleaser/nfpm/v2/files"
	"github.com/goreleaser/nfpm/v2/rpm"
)

const description = summary + `
winddown predicts how the kubelet will stop a pod or a node. Its agent carries a
node's shutdown out: it withdraws traffic, and then stops each pod's containers
in sidecar order, within their grace periods.`

// debianPaths are where Debian looks, in place of where everyone else does.
var debianPaths = map[string]string{
	licensePath: "share/doc/winddown/copyright",
	zshPath:     "share/zsh/vendor-completions/_winddown",
}

func (j job) debOf(b binary, files []file) artifact {
	info := j.packageInfo(b)
	info.Section, info.Priority = "admin", "optional"
	for _, f := range files {
		f.path = cmp.Or(debianPaths[f.path], f.path)
		info.Contents = append(info.Contents, contentOf(f))
	}
	return packageOf(deb.Default, info)
}

func (j job) rpmOf(b binary, files []file) artifact {
	info := j.packageInfo(b)
	info.RPM.BuildHost = "localhost" // in place of the builder's name
	for _, f := range files {
		info.Contents = append(info.Contents, contentOf(f))
		// rpm removes only the directories that a package lists.
		if dir := path.Dir(f.path); f.path == licensePath || strings.HasSuffix(dir, ".scope.d") {
			info.Contents = append(info.Contents, directory("/usr/"+dir))
		}
	}
	return packageOf(rpm.DefaultRPM, info)
}

func packageOf(format nfpm.Packager, info *nfpm.Info) artifact {
	return artifact{format.ConventionalFileName(info), 0o644, func(w io.Writer) error { return format.Package(info, w) }}
}

func (j job) packageInfo(b binary) *nfpm.Info {
	own := func(name string) string { return filepath.Join(j.source, "tools/dist/package", name) }
	return nfpm.WithDefaults(&nfpm.Info{
		Name: "winddown", Arch: b.arch, Version: b.packageVersion(), VersionSchema: "none", Release: "1",
		Description: description, Maintainer: "The winddown project <" + homepage + ">", Homepage: homepage, License: license,
		MTime: b.time, DisableGlobbing: true,
		Overridables: nfpm.Overridables{
			Scripts: nfpm.Scripts{
				PreInstall: own("preinstall.sh"), PostInstall: own("postinstall.sh"),
				PreRemove: own("preremove.sh"), PostRemove: own("postremove.sh"),
			},
			Contents: nfpmfiles.Contents{directory("/etc/winddown"), {
				Source: own("config.yaml"), Destination: "/etc/winddown/config.yaml",
				Type: nfpmfiles.TypeConfigNoReplace, FileInfo: &nfpmfiles.ContentFileInfo{Mode: 0o644},
			}},
		},
	})
}

func contentOf(f file) *nfpmfiles.Content {
	content := &nfpmfiles.Content{Source: f.source, Destination: "/usr/" + f.path, FileInfo: &nfpmfiles.ContentFileInfo{Mode: f.mode.Perm()}}
	if f.mode.Type() == fs.ModeSymlink {
		content.Type = nfpmfiles.TypeSymlink
	}
	return content
}

func directory(at string) *nfpmfiles.Content {
	return &nfpmfiles.Content{Destination: at, Type: nfpmfiles.TypeDir, FileInfo: &nfpmfiles.ContentFileInfo{Mode: 0o755}}
}

// Package trust tells whether root may act on a file: only if no other user could have
// written it, or put it in its place. A process that is not root has no rights to lend,
// and may use any file.
//
// It touches only the owners and modes of the paths that it is given, and reads them.
package trust

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrUntrusted matches the error for a path that another user controls.
var ErrUntrusted = errors.New("root does not use what another user could have made")

// maxLinks is the kernel's limit for one path.
const maxLinks = 40

// processRoot is how a pod reaches the node's files. Read as a link, it says only "/".
var processRoot = regexp.MustCompile(`^/proc/\d+/root/`)

// Path checks a file or directory, and every directory and link on the way to it.
// Once those are root's, nobody else can swap the file before it is opened.
func Path(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return err
		}
		path = dir + "/" + path // Join would drop a link that ".." follows
	}
	root := processRoot.FindString(path)
	_, err := Resolve(root+"/", path[len(root):])
	return err
}

// IfPresent is Path for those of paths that are set, and that exist.
func IfPresent(paths ...string) error {
	for _, path := range paths {
		if path == "" {
			continue
		}
		if err := Path(path); errors.Is(err, ErrUntrusted) {
			return err
		}
	}
	return nil
}

// Resolve checks path as a process with that root would open it, and returns the way
// to it from here.
func Resolve(root, path string) (string, error) {
	at, rest := "/", strings.Split("/"+path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		file := root + next
		if next == "/" {
			file += "." // root may itself be a link
		}
		info, err := os.Lstat(file)
		if err != nil {
			return "", err
		}
		if problem := check(file, info, len(rest) > 0); problem != "" {
			return "", fmt.Errorf("%s %s: %w", filepath.Clean(file), problem, ErrUntrusted)
		}
		if info.Mode().Type() != fs.ModeSymlink {
			at = next
			continue
		}
		target, err := os.Readlink(file)
		if err != nil {
			return "", err
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("%s has too many links: %w", path, ErrUntrusted)
		}
		if rest = append(strings.Split(target, "/"), rest...); filepath.IsAbs(target) {
			at = "/"
		}
	}
	return filepath.Join(root, at), nil
}

// check says how another user could change one element of a path.
func check(file string, info fs.FileInfo, onTheWay bool) (problem string) {
	stat, mode := info.Sys().(*syscall.Stat_t), info.Mode()
	switch {
	case os.Geteuid() != 0:
	case stat.Uid != 0 && strconv.Itoa(int(stat.Uid)) != os.Getenv("SUDO_UID"):
		return fmt.Sprintf("belongs to user %d", stat.Uid)
	case !mode.IsDir() && !mode.IsRegular(): // writing to a link, socket or device does not replace it
	case mode.IsDir() && mode&fs.ModeSticky != 0 && onTheWay: // as in /tmp, only an entry's owner can replace it
	case mode&0o002 != 0:
		return "is writable by everyone"
	case mode&0o020 != 0 && stat.Gid != 0: // group 0 can use the CRI socket, and so is root already
		return fmt.Sprintf("is writable by group %d", stat.Gid)
	case mode&0o020 != 0: // with an ACL, this bit is the most that any named user may do
		if _, err := unix.Lgetxattr(file, "system.posix_acl_access", nil); err == nil {
			return "is writable through an ACL"
		}
	}
	return ""
}

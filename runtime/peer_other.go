//go:build !linux

package runtime

import "net"

// peerOf knows nothing of a peer where no node runs.
func peerOf(*net.UnixConn) (pid, uid int, err error) { return 0, 0, nil }

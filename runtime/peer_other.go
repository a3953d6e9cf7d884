//go:build !linux

package runtime

import "net"

func peerPID(*net.UnixConn) int32 { return 0 }

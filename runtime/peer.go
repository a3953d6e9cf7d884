package runtime

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
)

// DialUnix connects to a unix socket, and returns the process that listens on it, or 0
// for one in another PID namespace. For root, it refuses a listener that is not root's:
// a runtime's answers say which processes to signal.
func DialUnix(ctx context.Context, path string) (conn net.Conn, pid int, err error) {
	if conn, err = new(net.Dialer).DialContext(ctx, "unix", path); err != nil {
		return nil, 0, err
	}
	pid, uid, err := peerOf(conn.(*net.UnixConn))
	if err == nil && uid != 0 && os.Geteuid() == 0 {
		err = fmt.Errorf("user %d listens on %s, and root trusts only root", uid, path)
	}
	if err != nil {
		return nil, 0, errors.Join(err, conn.Close())
	}
	return conn, pid, nil
}

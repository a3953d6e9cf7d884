// Package systemd talks to logind and the service manager, and holds winddown's unit
// files.
//
// It touches the system bus or systemd's own socket, the notify socket and one drop-in of
// logind's under /run, and reads systemd's config files.
package systemd

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"os"

	"github.com/godbus/dbus/v5"
)

// Units has the files that install winddown, laid out under "units" as they
// belong under /etc/systemd.
//
//go:embed units
var Units embed.FS

// dial connects to the bus at address, or else to the system's. ctx bounds the
// handshake only.
func dial(ctx context.Context, address string) (*dbus.Conn, error) {
	address = cmp.Or(address, os.Getenv("DBUS_SYSTEM_BUS_ADDRESS"), "unix:path=/run/dbus/system_bus_socket")
	// The default handler may reorder signals, and a shutdown must not swap
	// places with its cancellation.
	conn, err := dbus.Dial(address, dbus.WithSignalHandler(dbus.NewSequentialSignalHandler()))
	if err != nil {
		return nil, fmt.Errorf("connect to D-Bus: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = conn.Auth(nil); err == nil {
		err = conn.Hello()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("connect to D-Bus: %w", err)
	}
	return conn, nil
}

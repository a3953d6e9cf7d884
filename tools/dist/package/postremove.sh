#!/bin/sh
set -e

# dpkg passes a word, and rpm the number of versions that are left.
case $1 in
purge) rm -rf /var/lib/winddown ;;
abort-install) rm -f /var/lib/winddown.new ;;
remove | 0)
  if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
  fi
  ;;
esac

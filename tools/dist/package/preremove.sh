#!/bin/sh
set -e

# dpkg passes a word, and rpm the number of versions that will be left.
case $1 in remove | 0) ;; *) exit 0 ;; esac

try() { "$@" || echo "winddown: \"$*\" failed" >&2; }

if [ -d /run/systemd/system ]; then
  # After "stop --all" the kubelet is paused and the node cordoned, and only the
  # agent undoes both. Should that fail, a timer still restarts the kubelet.
  if [ -e /run/winddown/fence.json ]; then
    try systemctl start winddown.service
  fi
  if systemctl is-active --quiet winddown.service; then
    try winddown resume
  fi
  # Neither stops a pod, unless the system itself is stopping.
  try systemctl stop winddown-shutdown.service winddown.service winddown-controller.service
fi
if command -v systemctl >/dev/null; then
  try systemctl disable winddown.service winddown-controller.service
fi

#!/bin/sh
set -e
case $1 in abort-*) exit 0 ;; esac

# A masked unit, or a runtime that is yet to be installed, must not leave the
# package half configured.
try() { "$@" || echo "winddown: \"$*\" failed; see \"systemctl status winddown\"" >&2; }

# An upgrade leaves a stopped agent stopped, and a disabled one disabled.
action=try-restart
if [ -e /var/lib/winddown.new ]; then
  action=restart
  if command -v systemctl >/dev/null; then
    try systemctl enable winddown.service
  fi
  rm /var/lib/winddown.new
  echo 'winddown: the cluster needs one controller too, or a shutdown is only as good as a drain.'
  echo 'winddown: "winddown doctor" says whether one answers, and how to install it.'
fi

if [ -d /run/systemd/system ]; then
  try systemctl daemon-reload
  try systemctl "$action" winddown.service
  try systemctl try-restart winddown-controller.service
fi

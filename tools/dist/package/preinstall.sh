#!/bin/sh
set -e

# dpkg passes a word, and rpm the number of versions that will be installed.
# postinstall cannot tell for itself: to it, dpkg makes an installation that
# follows a removal look like an upgrade.
case $1 in
install | 1) touch /var/lib/winddown.new ;;
esac

#!/bin/sh
# Moves a running daemon to a new release: deploy.sh /srv/app/releases/42 /srv/app/current
# Each release has its own .venv. If this fails, the old release is still linked and still working.
set -eu

usage="usage: deploy.sh RELEASE LINK"
new=$(realpath -e "${1:?$usage}")
link=${2:?$usage}
link=${link%/}
[ -L "$link" ] || { echo "$link is not a symlink" >&2; exit 2; }
old=$(realpath -e "$link")

jobd_in() (cd "$1" && shift && exec .venv/bin/python -P -m jobd "$@")
# A rename, so that the link is never missing.
link_to() { ln -sfn "$1" "$link.new" && mv -T "$link.new" "$link"; }

jobd_in "$new" check --queued
link_to "$new"
# From the old release, whose configuration is sure to lead to the daemon.
if ! jobd_in "$old" reload; then
    link_to "$old"
    echo "Switched $link back to $old" >&2
    exit 1
fi

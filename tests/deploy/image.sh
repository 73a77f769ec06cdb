#!/bin/bash
# Builds $WORK/fabricbench.tar with the Containerfile, from a clone of the latest commit and on a bare
# Debian, so it needs no registry. The image holds the .deb, and must pass `fabricbench run`.
set -euo pipefail
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"

"$SOURCE/deploy/setup.sh" install buildah debootstrap runc git
mkdir -p "$WORK"
builder() { buildah --root "$WORK/images" --runroot "$WORK/images-run" --storage-driver overlay "$@"; }

if ! builder inspect --type image bare-debian >/dev/null 2>&1; then
  step "a bare Debian"
  [[ -e $WORK/debian/bin/sh ]] || debootstrap --variant=minbase bookworm "$WORK/debian" >/dev/null
  container=$(builder from scratch)
  builder copy --quiet "$container" "$WORK/debian" /
  builder commit --quiet --rm "$container" bare-debian
fi

step "the image"
rm -rf "$WORK/clone" "$WORK/fabricbench.tar"
git clone --quiet "file://$SOURCE" "$WORK/clone"
mkdir -p "$WORK/ccache"
builder build --isolation chroot --pull-never --volume "$WORK/ccache:/root/.cache/ccache" \
  --build-arg BUILD_BASE=bare-debian --build-arg RUN_BASE=bare-debian \
  --file "$WORK/clone/deploy/Containerfile" --tag fabricbench:0.1.0 "$WORK/clone"
builder push --quiet fabricbench:0.1.0 "docker-archive:$WORK/fabricbench.tar:fabricbench:0.1.0"

step "the installed package"
container=$(builder from fabricbench:0.1.0)
inside() { builder run --isolation chroot --env HOME=/home/fabricbench "$container" "$@"; }
expect "$(git -C "$WORK/clone" rev-parse --short=12 HEAD)" inside fabricbench --version
expect 'system/fabricbench-agent.service' inside dpkg -L fabricbench
inside fabricbench run
builder rm "$container"

#!/bin/bash
# Shared by the tests on real cluster managers. They need root, and keep their files in $WORK.
SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export WORK=${WORK:-/var/tmp/fabricbench-deploy}
PATH=$WORK/tools/bin:$PATH:/usr/sbin:/sbin
# shellcheck disable=SC2034 # For the scripts that read this one.
HOSTS=(h1 h2 h3 h4)

step() { echo "== $* ($SECONDS s)"; }

die() {
  echo "FAILED: $*" >&2
  exit 1
}

# Waits up to three minutes for the command to succeed.
await() {
  local deadline=$((SECONDS + 180))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up on: $*"
    sleep 1
  done
}

# expect PATTERN COMMAND...: the command's output must match.
expect() {
  local output
  output=$("${@:2}" 2>&1) || true
  grep -qE -- "$1" <<<"$output" || die "no '$1' in the output of ${*:2}:"$'\n'"$output"
}

set_link() { "$SOURCE/tests/support/shaped_fabric.sh" rate "$1" 0 "$2"; }

# Runs the command on the head node of the shaped network, where nothing outlasts it.
in_private_cluster() {
  unshare --pid --fork --mount-proc --kill-child --uts "$SOURCE/tests/support/shaped_fabric.sh" "$@"
}

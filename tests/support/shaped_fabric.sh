#!/bin/bash
# Runs a command on the head node of a private network: hosts h1 to h4 (10.77.0.1 to .4) in network
# namespaces of those names, each on a 400 Mbit/s link to a bridge that is 10.77.0.254. There is no
# route out, and nothing outlasts the command. Exits 77 where namespaces are not allowed.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

skip() {
  echo "SKIPPED: $*"
  exit 77
}

build_network() {
  mount -t tmpfs tmpfs /run &&
    ip link set lo up &&
    ip link add switch up type bridge &&
    ip address add 10.77.0.254/24 dev switch || return
  # tbf shapes only what leaves an interface, so each end of a link has its own.
  local shaping=(root tbf rate 400mbit burst 64kb latency 20ms)
  for i in 1 2 3 4; do
    ip netns add "h$i" &&
      ip link add "port$i" type veth peer name eth0 netns "h$i" &&
      ip link set "port$i" master switch up &&
      tc qdisc add dev "port$i" "${shaping[@]}" &&
      ip -n "h$i" address add "10.77.0.$i/24" dev eth0 &&
      ip -n "h$i" link set eth0 up &&
      ip -n "h$i" link set lo up &&
      ip netns exec "h$i" tc qdisc add dev eth0 "${shaping[@]}" || return
  done
}

if [[ -z ${SHAPED_FABRIC:-} ]]; then
  command -v tc >/dev/null || skip "iproute2 is not installed"
  namespaces=(--net --mount)
  ((EUID == 0)) || namespaces+=(--user --map-root-user)
  refusal=$(unshare "${namespaces[@]}" true 2>&1) || skip "namespaces are not allowed here: $refusal"
  SHAPED_FABRIC=1 exec unshare "${namespaces[@]}" "$0" "$@"
fi
refusal=$(build_network 2>&1) || skip "the shaped network cannot be built here: $refusal"
exec "$@"

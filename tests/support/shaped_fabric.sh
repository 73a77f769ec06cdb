#!/bin/bash
# Runs a command on the head node (10.77.0.254) of a private network. Hosts h1 to h8 are network
# namespaces of those names, four on each of two leaves, with two rails. On rail R, host N has ethR
# (10.7[7+R].0.N) on a 400 Mbit/s link to portR_N, and upR_1 and upR_2 join the leaves unshaped.
# There is no route out, and nothing outlasts the command. Exits 77 where namespaces are not allowed.
#
# Within it, `shaped_fabric.sh rate HOST|uplink RAIL RATE` shapes one link anew.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

skip() {
  echo "SKIPPED: $*"
  exit 77
}

# tbf shapes only what leaves an interface, so each end of a link has its own.
set_rate() {
  local shaping=(root tbf rate "$3" burst 128kb latency 20ms)
  if [[ $1 == uplink ]]; then
    tc qdisc replace dev "up$2_1" "${shaping[@]}" && tc qdisc replace dev "up$2_2" "${shaping[@]}"
  else
    tc qdisc replace dev "port$2_${1#h}" "${shaping[@]}" &&
      tc -n "$1" qdisc replace dev "eth$2" "${shaping[@]}"
  fi
}

build_rail() {
  local rail=$1 i
  ip link add "up${rail}_1" type veth peer name "up${rail}_2" || return
  for i in 1 2; do
    ip link add "leaf${rail}_$i" address "02:77:00:00:0$rail:0$i" up type bridge &&
      ip link set "up${rail}_$i" master "leaf${rail}_$i" up || return
  done
  for i in {1..8}; do
    ip link add "port${rail}_$i" type veth peer name "eth$rail" netns "h$i" &&
      ip link set "port${rail}_$i" master "leaf${rail}_$(((i + 3) / 4))" up &&
      ip -n "h$i" address add "10.$((77 + rail)).0.$i/24" dev "eth$rail" &&
      ip -n "h$i" link set "eth$rail" up &&
      set_rate "h$i" "$rail" 400mbit || return
  done
}

build_network() {
  mount -t tmpfs tmpfs /run && ip link set lo up || return
  for i in {1..8}; do
    ip netns add "h$i" && ip -n "h$i" link set lo up || return
  done
  build_rail 0 && build_rail 1 && ip address add 10.77.0.254/24 dev leaf0_1
}

if [[ -z ${SHAPED_FABRIC:-} ]]; then
  command -v tc >/dev/null || skip "iproute2 is not installed"
  namespaces=(--net --mount)
  ((EUID == 0)) || namespaces+=(--user --map-root-user)
  refusal=$(unshare "${namespaces[@]}" true 2>&1) || skip "namespaces are not allowed here: $refusal"
  SHAPED_FABRIC=1 exec unshare "${namespaces[@]}" "$0" "$@"
elif [[ $1 == rate ]]; then
  set_rate "${@:2}"
else
  refusal=$(build_network 2>&1) || skip "the shaped network cannot be built here: $refusal"
  exec "$@"
fi

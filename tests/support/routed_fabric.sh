#!/bin/bash
# Runs a command on the head node (10.62.0.254) of a private leaf-spine network, which the kernel
# routes with ECMP. Hosts h1 to h6 are network namespaces of those names, two on each of three
# leaves, and each leaf has one cable to each of three spines. All links carry 100 Mbit/s.
#
# Host N is 10.60.LEAF.N on eth0, and 10.62.0.N on ctl0, which leads only to the head node. The cable
# between leaf L and spine S is 10.61.LS.0 at the leaf's upS, and 10.61.LS.1 at the spine's downL.
# There is no route out, and nothing outlasts the command. Exits 77 where it cannot be built.
#
# Within it:
#   routed_fabric.sh rate LINK RATE|off    LINK is hN or leafL-spineS
#   routed_fabric.sh drop leafL-spineS N   loses N of 1000 packets on their way up
#   routed_fabric.sh mute yes|no|N         each switch sends no ICMP, all of it, or N messages a second
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
switches=(leaf{1..3} spine{1..3})

skip() {
  echo "SKIPPED: $*"
  exit 77
}

leaf_of() { echo $((($1 + 1) / 2)); }

# Prints the namespace and the interface of each end.
ends_of() {
  if [[ $1 =~ ^leaf(.)-spine(.)$ ]]; then
    echo "leaf${BASH_REMATCH[1]} up${BASH_REMATCH[2]}"
    echo "spine${BASH_REMATCH[2]} down${BASH_REMATCH[1]}"
  else
    echo "leaf$(leaf_of "${1#h}") port${1#h}"
    echo "$1 eth0"
  fi
}

set_rate() {
  local namespace interface
  ends_of "$1" | while read -r namespace interface; do
    if [[ $2 == off ]]; then
      tc -n "$namespace" qdisc del dev "$interface" root
    else
      tc -n "$namespace" qdisc replace dev "$interface" root tbf rate "$2" burst 128kb latency 20ms
    fi || return
  done
}

# Replaces a switch's table of that name with one that has a single rule, or none.
set_rule() {
  local namespace=$1 table=$2 hook=$3 rule=$4
  ip netns exec "$namespace" nft -f - <<RULES
table ip $table
delete table ip $table
table ip $table {
  chain only {
    type filter hook $hook priority 0
    $rule
  }
}
RULES
}

set_drops() {
  local spine interface rule=""
  read -r spine interface < <(ends_of "$1" | tail -n 1)
  (($2 == 0)) || rule="iifname $interface numgen random mod 1000 <= $(($2 - 1)) drop"
  set_rule "$spine" "$interface" prerouting "$rule"
}

set_muteness() {
  local switch rule=""
  case $1 in
  no) ;;
  yes) rule="icmp type time-exceeded drop" ;;
  *) rule="icmp type time-exceeded limit rate over $1/second burst $1 packets drop" ;;
  esac
  for switch in "${switches[@]}"; do
    set_rule "$switch" mute output "$rule" || return
  done
}

build_switches() {
  local switch leaf spine
  for switch in "${switches[@]}"; do
    # The hash takes the addresses, protocol and ports from each packet's own headers.
    ip netns add "$switch" && ip netns exec "$switch" sysctl -qw net.ipv4.ip_forward=1 \
      net.ipv4.conf.{all,default}.rp_filter=0 net.ipv4.icmp_ratemask=0 \
      net.ipv4.icmp_errors_use_inbound_ifaddr=1 net.ipv4.fib_multipath_hash_policy=3 \
      net.ipv4.fib_multipath_hash_fields=$((0x37)) || return
  done
  for leaf in 1 2 3; do
    local ways=()
    for spine in 1 2 3; do
      local subnet=10.61.$leaf$spine
      ip link add "up$spine" netns "leaf$leaf" type veth peer name "down$leaf" netns "spine$spine" &&
        ip -n "leaf$leaf" -batch - <<<"address add $subnet.0/31 dev up$spine
link set up$spine up" &&
        ip -n "spine$spine" -batch - <<<"address add $subnet.1/31 dev down$leaf
link set down$leaf up
route add 10.60.$leaf.0/24 via $subnet.0" &&
        set_rate "leaf$leaf-spine$spine" 100mbit || return
      ways+=(nexthop via "$subnet.1")
    done
    ip -n "leaf$leaf" -batch - <<<"link add hosts up type bridge
address add 10.60.$leaf.254/24 dev hosts
route add 10.60.0.0/16 ${ways[*]}" || return
  done
}

build_hosts() {
  local host leaf
  for host in {1..6}; do
    leaf=$(leaf_of "$host")
    ip netns add "h$host" &&
      ip link add "port$host" netns "leaf$leaf" type veth peer name eth0 netns "h$host" &&
      ip -n "leaf$leaf" link set "port$host" master hosts up &&
      ip link add "ctl$host" master control up type veth peer name ctl0 netns "h$host" &&
      ip -n "h$host" -batch - <<<"link set lo up
address add 10.60.$leaf.$host/24 dev eth0
link set eth0 up
route add 10.60.0.0/15 via 10.60.$leaf.254
address add 10.62.0.$host/24 dev ctl0
link set ctl0 up" &&
      set_rate "h$host" 100mbit || return
  done
}

build_network() {
  mount -t tmpfs tmpfs /run && ip link set lo up && ip link add control up type bridge &&
    ip address add 10.62.0.254/24 dev control && build_switches && build_hosts && set_muteness no
}

if [[ -z ${ROUTED_FABRIC:-} ]]; then
  hash tc nft sysctl 2>/dev/null || skip "iproute2, nftables or procps is not installed"
  namespaces=(--net --mount)
  ((EUID == 0)) || namespaces+=(--user --map-root-user)
  refusal=$(unshare "${namespaces[@]}" true 2>&1) || skip "namespaces are not allowed here: $refusal"
  ROUTED_FABRIC=1 exec unshare "${namespaces[@]}" "$0" "$@"
fi
case $1 in
  rate) set_rate "${@:2}" ;;
  drop) set_drops "${@:2}" ;;
  mute) set_muteness "$2" ;;
  *)
    refusal=$(build_network 2>&1) || skip "the routed network cannot be built here: $refusal"
    exec "$@"
    ;;
esac

#!/bin/bash
# Gives a host of routed_fabric.sh real RDMA verbs, on a machine that has no RDMA. An emulated guest
# with Debian's kernel takes over the host's addresses, and has Soft-RoCE as rxe0. It sees this
# machine's files, read-only.
#
#   roce_guest.sh prepare FOLDER          fetches the kernel, and leaves it in FOLDER
#   roce_guest.sh FOLDER N COMMAND...     runs the command on host N, with FAULT if that is set
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

prepare() {
  local folder=$1 work package version module
  [[ ! -e $folder/initrd ]] || return 0
  work=$(mktemp -d)
  package=$(apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: \(linux-image-.*\)/\1/p')
  (cd "$work" && apt-get download -qq "$package")
  dpkg-deb --extract "$work"/*.deb "$work/kernel"
  version=$(ls "$work/kernel/lib/modules")
  depmod --basedir "$work/kernel" "$version"

  mkdir -p "$folder" "$work/root"
  cp /bin/busybox "$work/root"
  echo '#!/busybox sh' >"$work/root/init"
  for module in $(modprobe --dirname "$work/kernel" --set-version "$version" --show-depends --all \
    virtio_pci virtio_net 9p 9pnet_virtio crc32_generic rdma_rxe | awk '/^insmod/ && !had[$2]++ { print $2 }'); do
    cp "$module" "$work/root"
    echo "/busybox insmod /${module##*/}" >>"$work/root/init"
  done
  cat >>"$work/root/init" <<'INIT'
/busybox mkdir /machine
/busybox mount -t 9p -o ro,trans=virtio,msize=524288,cache=loose machine /machine
for system in proc:proc sysfs:sys devtmpfs:dev tmpfs:run; do
  /busybox mount -t "${system%:*}" none "/machine/${system#*:}"
done
/busybox chroot /machine /bin/bash "$job"
/busybox poweroff -f
INIT
  chmod +x "$work/root/init"
  cp "$work/kernel/boot/vmlinuz-$version" "$folder/kernel"
  (cd "$work/root" && find . | cpio --create --format=newc --quiet) >"$folder/initrd"
  rm -r "$work"
}

# The host's own interfaces become bridges' ports, and the guest's are the other ports.
hand_over_interfaces() {
  local interface
  for interface in eth0 ctl0; do
    ip -n "$1" link show "tap-$interface" &>/dev/null || ip -n "$1" -batch - <<COMMANDS
address flush dev $interface
tuntap add tap-$interface mode tap
link add to-$interface up type bridge
link set $interface master to-$interface
link set tap-$interface master to-$interface up
COMMANDS
  done
}

boot() {
  local folder=$1 host=$2 leaf=$((($2 + 1) / 2)) cards=() card=0 interface
  shift 2
  hand_over_interfaces "h$host"
  for interface in eth0 ctl0; do
    cards+=(-netdev "tap,id=$interface,ifname=tap-$interface,script=no,downscript=no"
      -device "virtio-net-pci,netdev=$interface,mac=02:60:00:00:0$((card++)):0$host,romfile=")
  done
  cat >"$folder/h$host.sh" <<JOB
export PATH=$PATH HOME=/run TMPDIR=/run ${FAULT:+FAULT=${FAULT@Q}}
hostname h$host
ulimit -l unlimited
ip link set lo up
ip address add 10.60.$leaf.$host/24 dev eth0
ip link set eth0 up
ip route add 10.60.0.0/15 via 10.60.$leaf.254
ip address add 10.62.0.$host/24 dev eth1
ip link set eth1 up
rdma link add rxe0 type rxe netdev eth0
${*@Q}
JOB
  exec ip netns exec "h$host" qemu-system-x86_64 -accel tcg -cpu max -m 768 -nodefaults -no-reboot \
    -display none -serial stdio -kernel "$folder/kernel" -initrd "$folder/initrd" "${cards[@]}" \
    -virtfs local,path=/,mount_tag=machine,security_model=none,readonly=on,multidevs=remap \
    -append "console=ttyS0 quiet loglevel=0 panic=-1 mitigations=off job=$folder/h$host.sh" </dev/null
}

if [[ $1 == prepare ]]; then
  prepare "$2"
else
  boot "$@"
fi

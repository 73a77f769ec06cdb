#!/bin/bash
# Tests the verbs probe on real RDMA verbs, in four Soft-RoCE guests. Run it as root, on x86-64
# Debian, after `deploy/setup.sh test`. Further arguments go to the tests.
set -euo pipefail
cd "$(dirname "$0")/.."

deploy/setup.sh install qemu-system-x86 busybox-static kmod cpio ibverbs-providers
export ROCE_GUEST=$PWD/build/guest
tests/support/roce_guest.sh prepare "$ROCE_GUEST"
exec tests/support/routed_fabric.sh build/tests/end_to_end_tests --gtest_filter='SoftRoce*' "$@"

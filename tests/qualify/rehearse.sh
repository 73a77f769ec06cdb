#!/bin/bash
# Packs the build in the given folder, and runs the pack's script on the emulated GPU.
set -euo pipefail
build=$1
if [[ ! -e $build/tests/emulated/libnvidia-ml.so.1 ]] || ! command -v patchelf; then
  echo "SKIPPED: this needs patchelf, and a build with CUDA and nvml.h"
  exit 77
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$(dirname "$0")/pack.sh" "$build" "$scratch/pack"

# The step `tests` is left out, since ctest runs the same tests itself. A peer that fails stands for
# any step that does.
status=0
"$scratch/pack/qualify.sh" --rehearse --output "$scratch/results" \
  --only inventory,peers,acceptance,killed_rank,sanitizer -- --turns 1 --nvbandwidth false || status=$?
cat "$scratch/results"

[[ $status == 1 ]]
grep -q '^peers .* FAILED' "$scratch/results"
grep -qE '^\| HBM read, .* \| 0\.[0-9]+ \|' "$scratch/results"
for step in inventory acceptance killed_rank sanitizer; do
  grep -q "^$step .* passed$" "$scratch/results"
done

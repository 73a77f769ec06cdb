#!/bin/bash
# Fuzzes each parser, or those named, for SECONDS. Corpora and failing inputs go to build-fuzz.
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=${1:?usage: tests/fuzz/run.sh SECONDS [PARSER]...}
shift

deploy/setup.sh install clang-19 libclang-rt-19-dev libomp-19-dev
cmake --preset fuzz --log-level=NOTICE
cmake --build --preset fuzz
cd build-fuzz
parsers=("$@")
(($# > 0)) || mapfile -t parsers < <(tests/fuzz_parsers)
status=0
for parser in "${parsers[@]}"; do
  mkdir -p "corpus/$parser"
  if FUZZ_PARSER=$parser tests/fuzz_parsers -max_total_time="$seconds" -timeout=20 \
    -artifact_prefix="$parser-" "corpus/$parser" 2>"$parser.log"; then
    echo "$parser: $(tail -n 1 "$parser.log")"
  else
    echo "$parser: FAILED, see build-fuzz/$parser.log"
    status=1
  fi
done
exit "$status"

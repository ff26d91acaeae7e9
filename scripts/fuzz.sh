#!/usr/bin/env bash
# Fuzzes the readers of outside bytes with libFuzzer, each for SECONDS. Needs a C++ compiler.
#
#   scripts/fuzz.sh                  every target in src/fuzz, for 20 seconds each
#   scripts/fuzz.sh 600 archive      these targets, for ten minutes each
#
# Logs, the growing corpus and any input that fails go to fuzz/ in Cargo's target folder. Once the
# fault is fixed, copy that input to tests/fuzz/TARGET/, where `cargo test` runs it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
seconds=${1:-20}
targets=("${@:2}")
out=${CARGO_TARGET_DIR:-$PWD/target}/fuzz

# The library's own tests hold the targets. Only this crate is instrumented, and as in any test,
# overflow checks and debug assertions are on.
coverage=(-Cpasses=sancov-module)
for option in level=4 inline-8bit-counters pc-table trace-compares; do
    coverage+=("-Cllvm-args=-sanitizer-coverage-$option")
done
program=$(RUSTFLAGS="--cfg fuzzing" CARGO_PROFILE_TEST_OPT_LEVEL=1 cargo rustc --locked --lib \
    --profile test --target-dir "$out" --message-format json-render-diagnostics -- "${coverage[@]}" |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')

# Some targets write a few files for each input.
[[ ! -d /dev/shm ]] || export TMPDIR=/dev/shm
guided() {
    FUZZ_FOLDER=$out "$program" --exact --nocapture fuzz::guided::run
}

if ((${#targets[@]} == 0)); then
    mapfile -t targets < <(guided | sed -n 's/.*fuzz target: //p')
fi
failures=0
for target in "${targets[@]}"; do
    log=$out/$target.log
    if FUZZ_TARGET=$target FUZZ_SECONDS=$seconds guided &>"$log"; then
        echo "$target: $(grep '^Done' "$log")"
    else
        echo "$target: FAILED, see $log"
        failures=$((failures + 1))
    fi
done
((failures == 0))

#!/usr/bin/env bash
# Runs Cargo for one of the six release targets, with Zig as C compiler and linker.
#
#   scripts/cross.sh x86_64-pc-windows-gnullvm clippy -- -D warnings
#   scripts/cross.sh x86_64-unknown-linux-musl build --profile dist
#
# Products go to cross/ in Cargo's target folder, or to PI_SETUP_SYSTEM_CROSS_DIR.
set -euo pipefail

if (($# < 2)); then
    echo "usage: $0 TARGET build|check|clippy|test [CARGO OPTIONS]" >&2
    exit 2
fi
target=$1 command=$2
shift 2
cd "$(dirname "${BASH_SOURCE[0]}")/.."
rust=$(scripts/tool.sh rust-src)
zig=$(scripts/tool.sh zig)

export PATH=$rust/bin:$zig/bin:$PATH
export CARGO_TARGET_DIR=${PI_SETUP_SYSTEM_CROSS_DIR:-${CARGO_TARGET_DIR:-$PWD/target}/cross}
export MACOSX_DEPLOYMENT_TARGET=11.0
# Building the standard library and trimming paths are unstable options of Cargo.
export RUSTC_BOOTSTRAP=1
# No folder of this machine ends up in the binary, so that another machine gets the same bytes.
export CARGO_PROFILE_DIST_TRIM_PATHS=all
unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS
# Zig supplies the C library and its start-up files, and links at a fixed address. Code that can
# unwind still gets its tables.
musl="-C link-self-contained=no -C relocation-model=static -C force-unwind-tables=no"
# A panic names its file but not its line, so that all in one file share one record.
musl+=" -Z location-detail=file"
export CARGO_TARGET_{X86_64,AARCH64}_UNKNOWN_LINUX_MUSL_RUSTFLAGS="$musl"
# Huge pages would cost mimalloc memory and start-up time. Its own `no_thp` feature turns them off
# with a flag that Pi would inherit from `launch`.
export CFLAGS=-DMI_NO_THP
# zstd's strategies for levels above 3, which nothing here uses.
for strategy in GREEDY LAZY LAZY2 BTLAZY2 BTOPT BTULTRA; do
    CFLAGS+=" -DZSTD_EXCLUDE_${strategy}_BLOCK_COMPRESSOR"
done
# And its second decoder, which only helps with windows far larger than those levels use.
CFLAGS+=" -DZSTD_FORCE_DECOMPRESS_SEQUENCES_SHORT"

# The standard library gets its small sorting routines, since each use of one is a copy of it, and
# no `backtrace` feature, since a stripped binary has no names to print.
exec cargo-zigbuild "${command/#build/zigbuild}" --locked --target "$target" -Ztrim-paths \
    -Zbuild-std=std,panic_abort,panic_unwind -Zbuild-std-features=panic-unwind,optimize_for_size \
    "$@"

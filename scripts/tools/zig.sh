# shellcheck shell=bash
# Zig is the C compiler, C library and linker for every target.
from_pypi ziglang==0.17.1 cargo-zigbuild==0.24.1

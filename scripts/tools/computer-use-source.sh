# shellcheck shell=bash
# The desktop engine's crate, unbuilt, in source/: its licence and its makers' own Pi extension.
(cd / && cargo info --quiet computer-use-linux@0.7.36 >/dev/null)
mkdir -p "${prefix:?}"
unpacked=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/computer-use-linux-0.7.36)
cp -r "${unpacked[0]}" "$prefix/source"

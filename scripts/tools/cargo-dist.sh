# shellcheck shell=bash
# No registry has a build of it, so this compiles for about five minutes.
CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0 cargo install --quiet --locked --debug \
    --root "${prefix:?}" cargo-dist@0.34.0

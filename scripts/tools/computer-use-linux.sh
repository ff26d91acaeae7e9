# shellcheck shell=bash
# The desktop engine. Its makers publish no binary to a package registry, so this is the quickest
# build there is: one program, unoptimised, with no debug information or assertions.
CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false CARGO_PROFILE_DEV_STRIP=symbols \
    CARGO_PROFILE_DEV_DEBUG_ASSERTIONS=false CARGO_PROFILE_DEV_OVERFLOW_CHECKS=false \
    cargo install --quiet computer-use-linux --version 0.7.36 --locked --debug \
    --bin computer-use-linux --root "${prefix:?}"

#!/usr/bin/env bash
# Builds all six targets into dist/, and runs the checks of a release that .ci/run leaves out:
# qemu, Wine, `cargo install`, a second build from nothing, and cargo-dist. Arguments go to pytest.
#
#   scripts/check-release.sh
#   scripts/check-release.sh -k 'not reproducible'
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scripts/release.sh
scripts/dist.sh generate --check
export PI_SETUP_SYSTEM_E2E_RELEASE=$PWD/dist PI_SETUP_SYSTEM_E2E_ALL_TARGETS=1
scripts/e2e.sh tests/e2e/test_{release,platforms,image,installers,from_source}.py "$@"

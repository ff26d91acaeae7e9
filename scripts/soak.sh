#!/usr/bin/env bash
# Kills a binary at random steps of every feature, cuts the power under it a tenth as often, and
# checks that nothing is lost. Needs root.
#
#   scripts/soak.sh BINARY [KILLS [SEED]]      by default 1000 kills, and seed 1
set -euo pipefail
PI_SETUP_SYSTEM_E2E_BINARY=${1:?usage: scripts/soak.sh BINARY [KILLS [SEED]]}
export PI_SETUP_SYSTEM_E2E_BINARY PI_SETUP_SYSTEM_SOAK=${2:-1000} PI_SETUP_SYSTEM_SOAK_SEED=${3:-1}
# A test that cannot run here must fail, not be skipped.
export CI=true
exec "$(dirname "${BASH_SOURCE[0]}")/e2e.sh" tests/e2e/soak --quiet --tb short --show-capture no -rN \
    --numprocesses auto --dist worksteal

#!/usr/bin/env bash
# Installs one outside tool, if need be, and prints its folder. Its programs are in bin/.
#
#   "$(scripts/tool.sh restic)/bin/restic" version
#
# A tool is a recipe, scripts/tools/NAME.sh, that fills $prefix, mostly through the functions
# below. Editing a recipe installs the tool afresh. PI_SETUP_SYSTEM_TOOLS moves the cache.
set -euo pipefail

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${PI_SETUP_SYSTEM_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/pi-setup-system-tools}

fail() {
    echo "error: $*" >&2
    exit 1
}

# tool NAME: the folder of another tool.
tool() {
    "$scripts/tool.sh" "$1"
}

# link_program PATH: offers an existing program as this tool's.
link_program() {
    mkdir -p "$prefix/bin"
    ln -s "$1" "$prefix/bin/"
}

# from_conda SPEC...
from_conda() {
    command -v micromamba >/dev/null ||
        fail "$* comes from conda-forge; put micromamba on PATH (https://mamba.readthedocs.io)"
    MAMBA_ROOT_PREFIX=$cache/mamba flock "$cache/mamba.lock" \
        micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "$@"
}

# from_pypi REQUIREMENT...: in a virtual environment of its own.
from_pypi() {
    local python
    python=$(tool python)
    "$python/bin/python3" -m venv "$prefix"
    "$prefix/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check "$@"
}

# from_npm SPEC...: into $prefix/node_modules, without install scripts.
from_npm() {
    local node
    node=$(tool node)
    mkdir -p "$prefix"
    PATH=$node/bin:$PATH npm install --prefix "$prefix" --ignore-scripts --legacy-peer-deps \
        --no-audit --no-fund --no-update-notifier --loglevel=error "$@"
}

# from_debian PACKAGE PROGRAM...: the machine's own programs, installed if one is missing.
from_debian() {
    local package=$1 PATH=$PATH:/usr/sbin:/sbin as_root=() program
    shift
    for program; do
        if ! command -v "$program" >/dev/null; then
            command -v apt-get >/dev/null || fail "$program is missing; install $package"
            [[ $EUID == 0 ]] || as_root=(sudo --non-interactive)
            flock "$cache/apt.lock" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive sh -c \
                "apt-get -qq update && apt-get -qq install --no-install-recommends $package" ||
                fail "$program is missing; run: sudo apt-get install $package"
        fi
        link_program "$(command -v "$program")"
    done
}

# A cache can outlive the programs that it links to.
is_installed() {
    [[ -e $prefix/.installed && -z $(find "$prefix/bin" -xtype l 2>/dev/null) ]]
}

[[ $# == 1 && -f $scripts/tools/$1.sh ]] || fail "usage: $0 NAME, for a recipe in $scripts/tools"
recipe=$scripts/tools/$1.sh
prefix=$cache/$1-$(sha256sum <"$recipe" | cut -c1-12)

if ! is_installed; then
    mkdir -p "$cache"
    exec 9>"$prefix.lock"
    flock 9
    if ! is_installed; then
        echo "Installing $1 into $prefix" >&2
        rm -rf "$prefix"
        # shellcheck source=/dev/null
        source "$recipe" >&2 </dev/null
        touch "$prefix/.installed"
    fi
fi
echo "$prefix"

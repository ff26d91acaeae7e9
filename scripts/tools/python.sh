# shellcheck shell=bash
# Python 3.12 or newer: the machine's own, else conda-forge's.
probe='import ensurepip, sys; assert sys.version_info >= (3, 12); print(sys.executable)'
for name in python3.12 python3.13 python3.14 python3; do
    if found=$("$name" -c "$probe" 2>/dev/null); then
        mkdir -p "${prefix:?}/bin"
        ln -s "$found" "$prefix/bin/python3"
        return
    fi
done
command -v micromamba >/dev/null ||
    fail "Python 3.12 or newer is needed; put python3.12 (with venv) or micromamba on PATH"
from_conda python=3.12

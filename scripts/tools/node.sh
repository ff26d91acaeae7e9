# shellcheck shell=bash
# Node 24 with npm: the machine's own, else conda-forge's.
if [[ $(node --version 2>/dev/null) == v24.* ]] && command -v npm >/dev/null; then
    link_program "$(node --print process.execPath)"
    link_program "$(command -v npm)"
else
    from_conda nodejs=24.16.0
fi

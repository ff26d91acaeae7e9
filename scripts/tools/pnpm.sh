# shellcheck shell=bash
from_npm pnpm@12.31.0
# Its install script, which is not run, would put this native program in place of a Node shim.
link_program "$(echo "${prefix:?}"/node_modules/@pnpm/exe.*/pnpm)"

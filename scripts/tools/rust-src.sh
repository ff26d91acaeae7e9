# shellcheck shell=bash
# The pinned compiler with the source of its standard library, which is built for each target.
from_conda rust=1.95.0 rust-src=1.95.0

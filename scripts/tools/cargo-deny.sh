# shellcheck shell=bash
from_conda cargo-deny=0.19.0

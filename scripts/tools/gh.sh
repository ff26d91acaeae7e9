# shellcheck shell=bash
from_conda gh=2.102.0

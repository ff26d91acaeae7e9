# shellcheck shell=bash
from_conda restic=0.18.1

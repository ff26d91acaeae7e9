# shellcheck shell=bash
from_conda actionlint=1.7.12

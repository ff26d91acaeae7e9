# shellcheck shell=bash
from_conda chezmoi=2.70.0

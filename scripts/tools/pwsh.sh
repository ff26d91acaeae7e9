# shellcheck shell=bash
from_conda powershell=7.6.6

# shellcheck shell=bash
from_conda seaweedfs=4.18

# shellcheck shell=bash
from_debian zstd zstd

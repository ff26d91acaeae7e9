# shellcheck shell=bash
from_debian shellcheck shellcheck

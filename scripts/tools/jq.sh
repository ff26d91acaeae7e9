# shellcheck shell=bash
from_debian jq jq

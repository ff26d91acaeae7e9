# shellcheck shell=bash
from_debian time /usr/bin/time

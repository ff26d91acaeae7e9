# shellcheck shell=bash
from_debian bubblewrap bwrap

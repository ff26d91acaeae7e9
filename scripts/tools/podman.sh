# shellcheck shell=bash
from_debian podman podman
from_debian runc runc

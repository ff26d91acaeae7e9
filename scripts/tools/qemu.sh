# shellcheck shell=bash
from_debian qemu-user-static qemu-aarch64-static

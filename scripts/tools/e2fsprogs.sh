# shellcheck shell=bash
from_debian e2fsprogs mkfs.ext4 e2fsck

# shellcheck shell=bash
from_debian busybox busybox

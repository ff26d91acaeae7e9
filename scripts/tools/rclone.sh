# shellcheck shell=bash
from_conda rclone=1.73.3

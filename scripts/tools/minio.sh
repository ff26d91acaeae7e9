# shellcheck shell=bash
from_conda minio-server=2025.01.20.14.49.07

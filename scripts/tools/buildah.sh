# shellcheck shell=bash
from_debian buildah buildah

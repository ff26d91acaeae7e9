# shellcheck shell=bash
from_conda garage=2.2.0

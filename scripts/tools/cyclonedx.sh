# shellcheck shell=bash
from_pypi 'cyclonedx-python-lib[json-validation]==11.12.0'

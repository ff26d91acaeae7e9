# shellcheck shell=bash
# The environment that tests and linters run in. Tests import the provider protocol's consumer.
from_pypi pytest==9.2.0 pytest-timeout==2.4.0 pytest-xdist==3.9.0 ruff==0.17.8 mypy==2.5.0 \
    ai-stp-cli==0.0.50

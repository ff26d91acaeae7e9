# shellcheck shell=bash
# The public provider of the same name. Its wheel keeps the executable among the modules.
from_pypi pi-setup-system==0.0.95
link_program "${prefix:?}"/lib/python*/site-packages/pi_setup_system/bin/pi-setup-system

# shellcheck shell=bash
# A real Pi package without dependencies. It adds the command `clear`.
from_npm pi-aliases@1.0.7

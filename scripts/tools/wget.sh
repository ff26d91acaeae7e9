# shellcheck shell=bash
from_debian wget wget

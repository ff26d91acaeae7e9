"""Packs built binaries into the files of a release. scripts/release.sh runs it."""

NAME = "pi-setup-system"

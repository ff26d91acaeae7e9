//! Pi itself and its packages: lock, fetch, unpack, prefix, launch.

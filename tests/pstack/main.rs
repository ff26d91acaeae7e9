//! pstack, through the binary, on real git repositories. A shell script stands in for Pi.
#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;

mod control;
mod crashes;
mod delivery;
mod fingerprints;
mod gates;
mod graphs;
mod project;
mod requests;
mod runner;
mod staleness;
mod templates;

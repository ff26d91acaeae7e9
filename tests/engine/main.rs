//! The engine and its commands, through the real binary.

#[path = "../common/mod.rs"]
mod common;

mod first_use;
mod json_files;

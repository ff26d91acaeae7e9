//! All that we know of Pi: its directory, its JSON files, its packages and its lock.

pub mod document;
pub mod entries;
pub mod layout;
pub mod packages;
pub mod portable;
pub mod region;
pub mod secrets;
pub mod settings_lock;
pub mod unpacked;

//! Pi itself and its packages: pinning them, fetching them, and putting them in place.
//!
//! A lock names artifacts by digest. A [`Supply`] yields their verified bytes, from a kit or the
//! network. Pi's are unpacked into a [`Prefix`]; a package's become claims of a [`Locked`] setup.

mod build;
mod git;
mod helper_use;
mod helpers;
mod install;
mod integrity;
mod kit;
mod launch;
mod launcher;
mod lock;
mod locked;
mod modules;
mod network;
mod node;
mod npm;
mod npmrc;
mod package_tree;
mod prefix;
mod program;
mod provision;
mod resolve;
mod runner_name;
mod standalone;
mod supply;
mod unfinished;
mod unpack;
mod verify;

#[cfg(test)]
pub(crate) mod fuzz;

pub use build::Build;
pub use helper_use::{cached_helper, pinned_helper};
pub use install::{Effect, Request, Staged, Switch};
pub use kit::{Fetched, fetch};
pub use launch::{PREFIX_OF_LAUNCH, PREFIX_VARIABLE, launch};
pub use launcher::PATH as LAUNCHER;
pub use lock::{FILE as LOCK_FILE, check_lock};
pub use locked::Locked;
pub use network::Network;
pub use prefix::{Installed, Prefix, Removal};
pub use provision::{Provision, Provisioned};
pub use resolve::{Locking, Pinned, lock};
pub use runner_name::NAME as RUNNER;
pub use standalone::Release;
pub use supply::{Artifact, Origin, Supply};
pub use verify::{Fault, Finding};

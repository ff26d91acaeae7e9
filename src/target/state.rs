//! What we record of a target: its claims, its last operation, and its slots.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::pi::layout::{SharedFile, Surface};
use crate::setup::Identity;
use crate::store::{SlotId, Store, Tree};
use crate::sys::{Digest, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Install,
    Select,
    Reinstall,
    Remove,
    Backup,
    Restore,
    Recover,
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The installed setup, with its trees as digests.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims {
    pub setup: Identity,
    pub tree: Digest,
    pub displaced: Digest,
    pub written: BTreeMap<SharedFile, Digest>,
}

/// The installed setup, with its trees loaded.
#[derive(Debug, Clone)]
pub struct Installed {
    pub setup: Identity,
    /// The setup's content as it was installed.
    pub tree: Tree,
    /// What comes back when the claims end, and the directories that were there before them.
    /// For a shared JSON file, this is the file without our entries.
    pub displaced: Tree,
    /// Each shared JSON file as we last wrote it, to tell whether anyone has edited it since.
    pub written: BTreeMap<SharedFile, Digest>,
}

impl Claims {
    /// `alike` are trees that may spare reading parts of the setup.
    pub(super) fn load(&self, store: &Store, alike: &[&Tree]) -> Result<Installed> {
        Ok(Installed {
            setup: self.setup.clone(),
            tree: store.tree(self.tree, alike)?,
            displaced: store.tree(self.displaced, &[])?,
            written: self.written.clone(),
        })
    }
}

impl Installed {
    pub fn record(&self) -> Claims {
        let Self { setup, tree, displaced, written } = self.clone();
        Claims { setup, tree: tree.digest(), displaced: displaced.digest(), written }
    }
}

/// `state.json`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct State {
    pub claims: Option<Claims>,
    /// The identity that counts as clean, where that is not the claims as they were installed.
    pub accepted: Option<Digest>,
    pub last: LastOperation,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LastOperation {
    pub action: Action,
    /// The slot that it took. No later slot has a lower number, whatever is pruned.
    pub slot: SlotId,
    /// The slot that it restored.
    pub source: Option<SlotId>,
    /// The target's identity before it.
    pub precondition: Digest,
    /// The release that ran it.
    pub version: String,
}

/// The target as it was before one operation. While that operation runs, this is the journal.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Slot {
    pub id: SlotId,
    pub time: Timestamp,
    pub action: Action,
    pub reason: Option<String>,
    /// Why `prune` must leave it.
    pub hold: Option<String>,
    pub surface: Surface,
    pub tree: Digest,
    pub files: usize,
    pub bytes: u64,
    pub claims: Option<Claims>,
    pub accepted: Option<Digest>,
}

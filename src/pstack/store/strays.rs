//! What failed nodes changed in a checkout without leave.
//!
//! A later node starts from the checkout as it is. Without this record it would take a weakened
//! test for the user's own work, and be verified by it.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::journal::{Journal, State};
use super::{Folder, Store, checkout_name};
use crate::pstack::checkout::sight::Sight;
use crate::pstack::checkout::snapshot::Snapshot;
use crate::pstack::contract::brief::Scope;
use crate::pstack::fault::{Code, Result, some_of};

#[derive(Default)]
pub struct Strays(Vec<Stray>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stray {
    /// The node and its workflow, in words.
    culprit: String,
    /// Those outside its scope.
    paths: Vec<String>,
    /// What git saw before it began.
    sight: Sight,
    left: Snapshot,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    StrayLeft(Box<Stray>),
    /// A writer has completed, so each one is gone or was within its scope.
    StraysSettled,
}

impl State for Strays {
    type Change = Change;

    fn apply(&mut self, _: Timestamp, change: Change) -> Option<()> {
        match change {
            Change::StrayLeft(stray) => self.0.push(*stray),
            Change::StraysSettled => self.0.clear(),
        }
        Some(())
    }
}

impl Stray {
    /// `None` if the agent that began at `baseline` has kept within bounds so far.
    pub fn find(
        culprit: String,
        baseline: &Snapshot,
        cwd: &Path,
        scope: Option<&Scope>,
    ) -> Result<Option<Self>> {
        let left = Snapshot::take_after(baseline, cwd)?;
        let paths = match scope {
            Some(scope) => scope.outside(&left.changes_since(baseline, cwd)?)?,
            None => Vec::new(),
        };
        if paths.is_empty() && left.sight.changes_since(&baseline.sight, cwd)?.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self { culprit, paths, sight: baseline.sight.clone(), left }))
    }

    /// What is still as it was left, and is not within `scope` either.
    fn remains(&self, now: &Snapshot, checkout: &Path, scope: &Scope) -> Result<Vec<String>> {
        let mut remains = scope.outside(&self.paths)?;
        // Whoever has committed since has made the checkout their own, but for what they left out.
        if now.fingerprint.commit_sha != self.left.fingerprint.commit_sha {
            remains.retain(|path| now.has_same_uncommitted(&self.left, path));
            return Ok(remains);
        }
        let touched = now.changes_since(&self.left, checkout)?;
        remains.retain(|path| touched.binary_search(path).is_err());
        let blinded = self.left.sight.changes_since(&self.sight, checkout)?;
        let still = now.sight.changes_since(&self.sight, checkout)?;
        remains.extend(still.into_iter().filter(|rule| blinded.contains(rule)));
        Ok(remains)
    }
}

impl Strays {
    pub fn open(store: &Store, checkout: &Path) -> Result<Journal<Self>> {
        Journal::open(store, Folder::Checkouts, &checkout_name(checkout))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Refuses `now` as the baseline of a node with this `scope`, while any remain.
    pub fn require_none(&self, now: &Snapshot, checkout: &Path, scope: &Scope) -> Result<()> {
        for stray in &self.0 {
            let remains = stray.remains(now, checkout, scope)?;
            if !remains.is_empty() {
                let (what, culprit) = (some_of(&remains), &stray.culprit);
                return Err(Code::StrayChanges
                    .with(format!("{culprit} may have changed this without leave: {what}"))
                    .hinted("undo that, or commit to keep it; then retry the node"));
            }
        }
        Ok(())
    }
}

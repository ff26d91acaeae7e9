//! `recover-operation --json`.

use std::path::Path;

use serde::Serialize;

use crate::store::SlotId;
use crate::sys::{Digest, LockMode, Result};
use crate::target::{Change, PATIENCE, Recovered, Target};

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Prepared,
    Committed,
}

#[derive(Serialize)]
pub struct Reply {
    state: &'static str,
    recovered: bool,
    detail: &'static str,
    phase: Option<Phase>,
    restored_from: Option<SlotId>,
    backup_ref: Option<SlotId>,
    changes: Vec<Change>,
    target_digest: Digest,
    target_identity_digest: Digest,
}

pub fn recover(path: &Path, dry_run: bool) -> Result<Reply> {
    let mut target =
        Target::open(path, if dry_run { LockMode::Shared } else { LockMode::Exclusive }, PATIENCE)?;
    let (detail, phase, outcome) = match target.recover(dry_run)? {
        Recovered::Nothing => ("no change was interrupted", None, None),
        Recovered::Discarded => {
            ("the change had not touched the target", Some(Phase::Prepared), None)
        }
        Recovered::Completed(_) => ("the change was complete", Some(Phase::Committed), None),
        Recovered::RolledBack(outcome) => {
            ("the change may have been partial", Some(Phase::Prepared), Some(outcome))
        }
    };
    let identity = target.identity(&target.survey()?)?;
    Ok(Reply {
        state: if dry_run { "planned" } else { "verified" },
        recovered: phase.is_some() && !dry_run,
        detail,
        phase,
        restored_from: outcome.as_ref().and_then(|outcome| outcome.plan.source),
        backup_ref: outcome.as_ref().and_then(|outcome| outcome.slot.as_ref()).map(|slot| slot.id),
        changes: outcome.map(|outcome| outcome.plan.changes).unwrap_or_default(),
        target_digest: identity,
        target_identity_digest: identity,
    })
}

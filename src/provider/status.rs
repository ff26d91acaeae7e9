//! `status --json`. The consumer refuses a reply with any key that it does not know.

use std::path::Path;

use serde::Serialize;

use super::recover::Phase;
use super::{HARNESS_ID, PROTOCOL_VERSION, PROVIDER_ID, build_digest};
use crate::store::{SlotId, sealed};
use crate::sys::{self, Digest, LockMode, Reason, RelPath, Result};
use crate::target::{
    Action, Interruption, PATIENCE, Shadow, SlotEntry, State, Survey, Target, shadows,
};

#[derive(Serialize)]
pub struct Reply {
    protocol_version: u32,
    provider_id: &'static str,
    harness_id: &'static str,
    canonical_target: String,
    state: TargetState,
    target_digest: Digest,
    target_identity_digest: Digest,
    cleanup_state: Cleanup,
    journal: Option<Journal>,
    shadowed_by: Vec<Shadow>,
    provider_state: ProviderState,
    #[serde(flatten)]
    provenance: Option<Provenance>,
    backups: Vec<Backup>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum TargetState {
    Missing,
    Unmanaged,
    Managed,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Cleanup {
    None,
    Required,
    Pending,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Drift {
    Clean,
    #[serde(rename = "local_drift")]
    Local,
    Unknown,
}

#[derive(Serialize)]
struct Journal {
    phase: Phase,
    operation: Action,
    operation_id: String,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ProviderState {
    Absent {
        present: bool,
    },
    Unreadable {
        present: bool,
        readable: bool,
        found_schema: u64,
        detail: String,
    },
    Readable {
        present: bool,
        readable: bool,
        setup_stable_id: Option<String>,
        setup_version: Option<String>,
        operation_id: String,
        backup_ref: SlotId,
        recorded_identity: Digest,
        drift_state: Drift,
    },
}

/// Stated only of a clean target.
#[derive(Serialize)]
struct Provenance {
    state_schema: u64,
    provider_version: String,
    provider_build_digest: Digest,
    provider_release_digest: Option<Digest>,
    setup_stable_id: Option<String>,
    setup_version: Option<String>,
    setup_version_passport_digest: Option<Digest>,
    setup_definition_digest: Option<Digest>,
    component_refs: Vec<String>,
    bundle_format: Option<String>,
    bundle_digest: Option<Digest>,
    artifact_digest: Option<Digest>,
    projection_profile_digest: Option<Digest>,
    provider_plan_digest: Option<Digest>,
    operation_id: String,
    target_precondition_digest: Digest,
    native_ownership: Vec<RelPath>,
    written_paths: Vec<RelPath>,
    backup_ref: SlotId,
    previous_verified_identity: Option<Digest>,
    drift_state: Drift,
}

#[derive(Serialize)]
struct Backup {
    backup_ref: SlotId,
    operation: String,
    setup_id: Option<String>,
    held: bool,
    hold_reason: Option<String>,
}

fn operation_id(slot: SlotId) -> String {
    format!("local-{}", slot.number())
}

pub fn status(path: &Path) -> Result<Reply> {
    let target = Target::open(path, LockMode::Shared, PATIENCE)?;
    let (survey, state) = match target.survey() {
        Err(error) if matches!(error.reason, Reason::Damaged | Reason::NewerFormat) => {
            (None, Err(error))
        }
        survey => (Some(survey?), target.state()),
    };
    let identity =
        survey.as_ref().map_or(Ok(crate::store::Tree::EMPTY), |survey| target.identity(survey))?;
    let (provider_state, provenance) = match (&state, &survey) {
        (Ok(Some(state)), Some(survey)) => readable(&target, state, survey, identity)?,
        (Err(error), _) => (
            ProviderState::Unreadable {
                present: true,
                readable: false,
                found_schema: 0,
                detail: error.message.clone(),
            },
            None,
        ),
        _ => (ProviderState::Absent { present: false }, None),
    };
    let journal =
        |phase, operation, slot| Journal { phase, operation, operation_id: operation_id(slot) };
    let (cleanup_state, journal) = match target.interruption() {
        None => (Cleanup::None, None),
        Some(Interruption::Prepared(Ok(slot))) => {
            (Cleanup::Required, Some(journal(Phase::Prepared, slot.action, slot.id)))
        }
        Some(Interruption::Committed) => {
            let last = state.as_ref().ok().copied().flatten().map(|state| &state.last);
            (Cleanup::Pending, last.map(|last| journal(Phase::Committed, last.action, last.slot)))
        }
        Some(_) => (Cleanup::Required, None),
    };
    let installed =
        survey.iter().filter_map(|survey| Some((&survey.found, &survey.installed.as_ref()?.tree)));
    Ok(Reply {
        protocol_version: PROTOCOL_VERSION,
        provider_id: PROVIDER_ID,
        harness_id: HARNESS_ID,
        canonical_target: sys::canonical(path)
            .unwrap_or_else(|_| path.to_owned())
            .to_string_lossy()
            .into_owned(),
        state: match state {
            Ok(None) if target.is_vacant()? => TargetState::Missing,
            Ok(None) => TargetState::Unmanaged,
            _ => TargetState::Managed,
        },
        target_digest: identity,
        target_identity_digest: identity,
        cleanup_state,
        journal,
        shadowed_by: installed.flat_map(|(found, claimed)| shadows(found, claimed)).collect(),
        provider_state,
        provenance,
        backups: target.slots()?.into_iter().map(Backup::from).collect(),
    })
}

fn readable(
    target: &Target,
    state: &State,
    survey: &Survey,
    identity: Digest,
) -> Result<(ProviderState, Option<Provenance>)> {
    let recorded_identity = target.recorded_identity(survey)?;
    let drift_state = match target.interruption() {
        Some(Interruption::Prepared(_)) => Drift::Unknown,
        _ if identity == recorded_identity => Drift::Clean,
        _ => Drift::Local,
    };
    let setup_stable_id = state.claims.as_ref().map(|claims| claims.setup.id.clone());
    let provenance = (drift_state == Drift::Clean).then(|| Provenance {
        state_schema: sealed::FORMAT,
        provider_version: state.last.version.clone(),
        provider_build_digest: build_digest(&state.last.version),
        provider_release_digest: None,
        setup_stable_id: setup_stable_id.clone(),
        setup_version: None,
        setup_version_passport_digest: None,
        setup_definition_digest: state.claims.as_ref().map(|claims| claims.tree),
        component_refs: Vec::new(),
        bundle_format: None,
        bundle_digest: None,
        artifact_digest: None,
        projection_profile_digest: None,
        provider_plan_digest: None,
        operation_id: operation_id(state.last.slot),
        target_precondition_digest: state.last.precondition,
        native_ownership: survey.surface.roots().cloned().collect(),
        written_paths: survey
            .installed
            .iter()
            .flat_map(|installed| installed.tree.leaves())
            .map(|(path, _)| path)
            .collect(),
        backup_ref: state.last.slot,
        previous_verified_identity: None,
        drift_state,
    });
    let provider_state = ProviderState::Readable {
        present: true,
        readable: true,
        setup_stable_id,
        setup_version: None,
        operation_id: operation_id(state.last.slot),
        backup_ref: state.last.slot,
        recorded_identity,
        drift_state,
    };
    Ok((provider_state, provenance))
}

impl From<SlotEntry> for Backup {
    fn from(entry: SlotEntry) -> Self {
        let held = entry.is_held();
        let (operation, setup_id, hold_reason) = match entry.slot {
            Ok(slot) => {
                (slot.action.to_string(), slot.claims.map(|claims| claims.setup.id), slot.hold)
            }
            Err(error) => ("unknown".to_owned(), None, Some(error.message)),
        };
        Self { backup_ref: entry.id, operation, setup_id, held, hold_reason }
    }
}

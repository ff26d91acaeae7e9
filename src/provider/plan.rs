//! `plan-operation`. A plan is a request and what the engine makes of it; it holds no content
//! of the target or the bundle.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::args::{Echo, PlanArgs};
use super::backups::excluded;
use super::bundle::Bundle;
use super::refusal::{Result, usage};
use super::vocabulary::{
    self, CAPTURE_MODE, Operation, PERMISSION_PROFILES, Profile, Reason, ReplyState,
};
use super::{PROTOCOL_VERSION, PROVIDER_ID, VERSION, build_digest, canonical_target, open};
use crate::pi::region;
use crate::store::SlotId;
use crate::sys::text::count;
use crate::sys::{self, Digest, LockMode, RelPath};
use crate::target::{Effect, Intent, Plan, Scope, SlotChoice, Target};

pub const DOMAIN: &str = "ai-stp:provider-plan:v3";
const MAX_SECTION_BYTES: usize = 64 << 10;
const MAX_NAMED_LOSSES: usize = 20;

/// What the consumer asked for. `apply-operation` reads it back from the plan.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub operation: Operation,
    pub operation_id: String,
    pub expires_at: String,
    pub provider_release_digest: Digest,
    pub bundle: Option<Echo>,
    pub backup_ref: Option<SlotId>,
    pub permission_profile: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_scope: Option<Scope>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capture_mode: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instruction_section: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct WirePlan {
    format: String,
    protocol_version: u32,
    provider_id: String,
    provider_version: String,
    provider_build_digest: Digest,
    #[serde(flatten)]
    pub order: Order,
    canonical_target: String,
    pub expected_target_digest: Digest,
    projection_profile_digest: Option<Digest>,
    restore_target_digest: Option<Digest>,
    platform: Platform,
    effects: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native_capture: Option<NativeCapture>,
}

#[derive(Serialize, Deserialize)]
struct Platform {
    os: String,
    arch: String,
}

#[derive(Serialize, Deserialize)]
pub struct NativeCapture {
    roots: Vec<RelPath>,
    excluded: Vec<String>,
    current_digest: Digest,
    restore_digest: Option<Digest>,
}

#[derive(Serialize)]
pub struct Planned {
    state: ReplyState,
    plan_digest: Digest,
    effects: Vec<String>,
    expected_target_digest: Digest,
    #[serde(flatten)]
    bundle: Option<Echo>,
    plan: WirePlan,
}

pub fn plan(args: &PlanArgs) -> Result<Planned> {
    let planned = || {
        let order = Order::of(args)?;
        let bundle = Bundle::open(&args.bundle)?;
        let intent = order.intent(bundle.as_ref())?;
        let target = open(&args.target, LockMode::Shared, Some(order.scope()))?;
        target.require_existing()?;
        let plan = WirePlan::of(&order, &target, &target.rehearse(&intent.into())?)?;
        Ok(Planned {
            state: ReplyState::Planned,
            plan_digest: plan.digest(),
            effects: plan.effects.clone(),
            expected_target_digest: plan.expected_target_digest,
            bundle: order.bundle.clone(),
            plan,
        })
    };
    planned().map_err(|refusal: super::Refusal| refusal.echoing(args.bundle.echo()))
}

pub fn scope(word: Option<&str>) -> Result<Option<Scope>> {
    let unknown = |word| {
        Reason::ProjectionProfileMismatch
            .refuse(format!("this provider has no profile for the scope {word:?}"))
    };
    word.map(|word| vocabulary::parse(word).ok_or_else(|| unknown(word))).transpose()
}

impl Order {
    fn of(args: &PlanArgs) -> Result<Self> {
        let unsupported = Reason::UnsupportedOperation;
        let operation = vocabulary::parse(&args.operation).ok_or_else(|| {
            unsupported.refuse(format!("the operation {:?} is not declared", args.operation))
        })?;
        let profile = args.permission_profile.as_deref();
        Reason::UnsupportedPermissionProfile
            .unless(profile.is_none_or(|name| PERMISSION_PROFILES.contains(&name)), || {
                format!("the permission profile {:?} is not declared", profile.unwrap_or_default())
            })?;
        unsupported.unless(args.recovery_mode.is_none(), || "--recovery-mode is not declared")?;
        unsupported
            .unless(args.capture_mode.as_deref().is_none_or(|mode| mode == CAPTURE_MODE), || {
                format!("the only capture mode is {CAPTURE_MODE}")
            })?;
        if args.backup_ref.is_some() && args.slot().is_none() {
            return Err(usage("--backup-ref must be `slot-` and twelve digits"));
        }
        let required = |value: &Option<String>, flag: &str, is_valid: fn(&str) -> bool| {
            value
                .clone()
                .filter(|value| is_valid(value))
                .ok_or_else(|| usage(format!("{flag} is missing or malformed")))
        };
        let release_digest =
            args.provider_release_digest.as_deref().and_then(|digest| digest.parse().ok());
        Ok(Self {
            operation,
            operation_id: required(&args.operation_id, "--operation-id", |id| {
                (1..=256).contains(&id.len())
            })?,
            expires_at: required(&args.expires_at, "--expires-at", |time| {
                time.parse::<jiff::Timestamp>().is_ok()
            })?,
            provider_release_digest: release_digest
                .ok_or_else(|| usage("--provider-release-digest is missing or malformed"))?,
            bundle: args.bundle.echo(),
            backup_ref: args.slot(),
            permission_profile: args.permission_profile.clone(),
            target_scope: scope(args.target_scope.as_deref())?,
            capture_mode: args.capture_mode.clone(),
            // The plan comes back in NFC, and must then mean the same.
            instruction_section: args
                .instruction_section
                .as_ref()
                .map(|text| text.nfc().chain((!text.ends_with('\n')).then_some('\n')).collect()),
        })
    }

    pub fn scope(&self) -> Scope {
        self.target_scope.unwrap_or_default()
    }

    pub fn intent<'a>(&'a self, bundle: Option<&'a Bundle>) -> Result<Intent<'a>> {
        Reason::ProjectionProfileMismatch.unless(
            bundle.is_none_or(|bundle| bundle.scope == self.scope()),
            || "the bundle was compiled for another scope",
        )?;
        let setup = bundle.map(|bundle| &bundle.setup);
        Ok(match (self.operation, setup, self.backup_ref, self.instruction_section.as_deref()) {
            (Operation::Install, Some(setup), None, None) => {
                Intent::Install { setup, exact: false }
            }
            (Operation::Replace, Some(setup), None, None) => Intent::Select { setup, exact: false },
            (Operation::Backup, None, None, None) => Intent::Backup,
            (Operation::Remove, None, None, None) => Intent::Remove,
            (Operation::Restore, None, Some(slot), None) => {
                Intent::Restore(SlotChoice::Exactly(slot))
            }
            (Operation::PatchInstructionRegion, None, None, Some(section))
                if self.scope() == Scope::Global && self.capture_mode.is_none() =>
            {
                let is_region = region::find(section.as_bytes()) == Some(section.as_bytes());
                if !is_region || section.len() > MAX_SECTION_BYTES || section.contains('\u{feff}') {
                    return Err(usage(
                        "--instruction-section must run from :::begin-ai-stp to :::end-ai-stp, in at most 64 KiB",
                    ));
                }
                Intent::PatchRegion(section.as_bytes())
            }
            _ => {
                return Err(Reason::UnsupportedOperation.refuse(
                    "these flags do not fit the operation: install and replace take a bundle, restore takes \
                     --backup-ref, and patch_instruction_region takes --instruction-section in the global scope",
                ));
            }
        })
    }
}

impl WirePlan {
    pub fn of(order: &Order, target: &Target, plan: &Plan) -> sys::Result<Self> {
        let source = plan.source.map(|slot| target.slot(slot)).transpose()?;
        // Where other tools' files must stay, a restore does not give back the whole snapshot.
        let restored = source.as_ref().filter(|slot| plan.digest_after(&slot.surface) == slot.tree);
        let restore_digest = restored.and_then(|slot| slot.snapshot);
        let is_captured =
            if source.is_some() { restore_digest.is_some() } else { order.capture_mode.is_some() };
        let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { std::env::consts::ARCH };
        Ok(Self {
            format: "ai-stp-provider-plan/3".to_owned(),
            protocol_version: PROTOCOL_VERSION,
            provider_id: PROVIDER_ID.to_owned(),
            provider_version: VERSION.to_owned(),
            provider_build_digest: build_digest(VERSION),
            order: order.clone(),
            canonical_target: canonical_target(target),
            expected_target_digest: target.identity(&plan.before)?,
            projection_profile_digest: Profile::of(order.scope()).digest,
            restore_target_digest: source.map(|_| target.identity_after(plan)).transpose()?,
            platform: Platform { os: std::env::consts::OS.to_owned(), arch: arch.to_owned() },
            effects: effects(plan),
            native_capture: is_captured.then(|| NativeCapture {
                roots: plan.before.surface.roots().cloned().collect(),
                excluded: excluded(),
                current_digest: plan.before.found.digest(),
                restore_digest,
            }),
        })
    }

    pub fn digest(&self) -> Digest {
        Digest::of_canonical(DOMAIN, self)
    }
}

/// The plan in sentences, for the person who approves it.
fn effects(plan: &Plan) -> Vec<String> {
    let mut effects = vec!["Back up the target's configuration to a new slot.".to_owned()];
    let mut groups = BTreeMap::<_, usize>::new();
    for change in &plan.changes {
        *groups
            .entry((change.path.segments().next().unwrap_or_default(), change.effect))
            .or_default() += 1;
    }
    for ((top, effect), files) in groups {
        let verb = match effect {
            Effect::Add => "Add",
            Effect::Update => "Update",
            Effect::Remove => "Remove",
            Effect::SetMode => "Change the mode of",
        };
        let is_folder = [&plan.before.found, &plan.desired]
            .iter()
            .any(|tree| tree.get(top).is_some_and(|node| node.tree().is_some()));
        let top = String::from_utf8_lossy(top);
        effects.push(if is_folder {
            format!("{verb} {} in {top}/.", count(files, "file"))
        } else {
            format!("{verb} {top}.")
        });
    }
    let losses: Vec<_> = plan.changes.iter().filter(|change| change.displaces).collect();
    let named =
        losses.iter().take(MAX_NAMED_LOSSES).map(|change| format!("{:?}", change.path.to_string()));
    let others =
        losses.len().checked_sub(MAX_NAMED_LOSSES + 1).map(|more| count(more + 1, "more file"));
    effects.extend(
        named
            .chain(others)
            .map(|what| format!("Displace content of yours in {what}; the slot keeps it.")),
    );
    effects
}

//! The records of the tools that came before: pi-setup-system 0.0.x, and the stamp before that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::state::{Action, Imported, Scope, Slot};
use crate::pi::document;
use crate::pi::layout::{AGENTS, Surface};
use crate::pi::region;
use crate::setup::{BundleOrigin, Identity};
use crate::store::{Contents, Node, Scanner, SlotId, StatCache, Tree};
use crate::sys::{Digest, Dir, Error, Hasher, Reason, RelPath, Result};

pub const STAMP: &str = "NDDEV-PI-SETUP.json";
pub const STATE: &str = "NDDEV-PI-PROVIDER.json";
/// These three are in the records directory.
pub const SLOTS: &str = "backups";
pub const ADOPTED: &str = "adopted";
const WRITTEN_FIELDS: &str = "written-fields.json";

pub fn is_marked(root: &Dir) -> Result<bool> {
    Ok(root.stat(STATE)?.is_some() || root.stat(STAMP)?.is_some())
}

fn read<T: DeserializeOwned>(dir: &Dir, name: &str) -> Result<Option<T>> {
    let (Some(bytes), path) = (dir.read(name)?, dir.path_of(name)) else { return Ok(None) };
    serde_json::from_str(document::decode(&bytes, &path)?).map_err(|cause| {
        Error::new(Reason::InvalidJson, format!("{}: {cause}", path.display()))
            .hinted("correct the file, or move it out of the target to start without it")
    })
}

fn require_schema(
    found: u64,
    known: std::ops::RangeInclusive<u64>,
    dir: &Dir,
    name: &str,
) -> Result<()> {
    if known.contains(&found) {
        return Ok(());
    }
    let message = format!(
        "{} has schema {found}, which this release cannot take over",
        dir.path_of(name).display()
    );
    Err(Error::new(Reason::NewerFormat, message))
}

#[derive(Deserialize)]
pub struct Stamp {
    schema_version: u64,
    pub setup_id: String,
    /// Each path's SHA-256, in hex.
    pub managed_files: BTreeMap<RelPath, String>,
}

impl Stamp {
    pub fn read(dir: &Dir) -> Result<Option<Self>> {
        let stamp: Option<Self> = read(dir, STAMP)?;
        stamp
            .iter()
            .try_for_each(|stamp| require_schema(stamp.schema_version, 1..=1, dir, STAMP))?;
        Ok(stamp)
    }
}

#[derive(Deserialize)]
pub struct OldState {
    state_schema: u64,
    setup_stable_id: Option<String>,
    setup_version: Option<String>,
    setup_version_passport_digest: Option<Digest>,
    #[serde(default)]
    component_refs: Vec<String>,
    bundle_format: Option<String>,
    bundle_digest: Option<Digest>,
    artifact_digest: Option<Digest>,
    #[serde(default)]
    native_ownership: Vec<String>,
    #[serde(default)]
    pub written_paths: Vec<RelPath>,
    pub target_identity_digest: Option<Digest>,
}

impl OldState {
    pub fn read(root: &Dir) -> Result<Option<Self>> {
        let state: Option<Self> = read(root, STATE)?;
        state
            .iter()
            .try_for_each(|state| require_schema(state.state_schema, 1..=4, root, STATE))?;
        Ok(state)
    }

    pub fn scope(&self) -> Scope {
        if self.native_ownership == ["skills"] { Scope::UserRoot } else { Scope::Global }
    }

    /// A patch of the instruction region made the old provider forget its setup's name.
    pub fn identity(&self) -> Option<Identity> {
        let id = self
            .setup_stable_id
            .clone()
            .or((!self.written_paths.is_empty()).then(|| "adopted".to_owned()))?;
        let bundle = || {
            Some(BundleOrigin {
                version: self.setup_version.clone()?,
                passport_digest: self.setup_version_passport_digest?,
                component_refs: self.component_refs.clone(),
                format: self.bundle_format.clone()?,
                bundle_digest: self.bundle_digest?,
                artifact_digest: self.artifact_digest?,
            })
        };
        Some(Identity { bundle: bundle(), ..Identity::named(id) })
    }
}

/// The top-level keys that the old provider wrote in each JSON file.
pub type WrittenFields = BTreeMap<String, Vec<String>>;

pub fn written_fields(records: &Dir) -> Result<WrittenFields> {
    Ok(read(records, WRITTEN_FIELDS)?.unwrap_or_default())
}

/// Whether the files at `paths` give the old provider's digest `expected`. `None` if one is missing.
pub fn matches_digest(
    expected: Digest,
    paths: &[RelPath],
    tree: &Tree,
    contents: &Contents,
) -> Result<Option<bool>> {
    let mut paths: Vec<_> = paths.iter().collect();
    paths.sort();
    let mut hasher = Hasher::default();
    for path in paths {
        let Some(node @ Node::File { blob, .. }) = tree.at(path) else { return Ok(None) };
        // How it counts ai-stp's region is not known.
        if path == AGENTS
            && contents.read(path, *blob)?.is_some_and(|text| region::find(&text).is_some())
        {
            return Ok(None);
        }
        hasher.update(format!(
            "{path}\0file:{}\0{}\0",
            if node.is_executable() { 'x' } else { '-' },
            blob.digest
        ));
    }
    Ok(Some(hasher.finish() == expected))
}

#[derive(Deserialize)]
struct SlotRecord {
    schema_version: u64,
    operation: String,
    operation_id: Option<String>,
    setup_id: Option<String>,
    target_identity_digest: Option<Digest>,
    previous_written_paths: Option<Vec<RelPath>>,
    previous_provider_state: Option<OldState>,
    native_snapshot: Option<Snapshot>,
}

#[derive(Deserialize, serde::Serialize)]
struct Snapshot {
    roots: Vec<RelPath>,
    excluded: Vec<String>,
    entries: BTreeMap<RelPath, SnapshotEntry>,
}

#[derive(Deserialize, serde::Serialize)]
struct SnapshotEntry {
    digest: Option<Digest>,
    permissions: u16,
}

pub struct OldSlot {
    /// Still without claims.
    pub slot: Slot,
    pub tree: Tree,
    pub contents: Contents,
    pub setup: Option<Identity>,
    /// What the old provider had written by then, where it recorded that.
    pub written: Option<BTreeSet<RelPath>>,
}

/// Oldest first.
pub fn slot_ids(records: &Dir) -> Result<Vec<SlotId>> {
    let names =
        records.find_child(SLOTS)?.as_ref().map(Dir::names).transpose()?.unwrap_or_default();
    let mut ids: Vec<_> =
        names.iter().filter_map(|name| SlotId::from_digits(name.strip_prefix(b"slot-")?)).collect();
    ids.sort();
    Ok(ids)
}

impl OldSlot {
    /// Gives `None` for a slot that was never completed.
    pub fn read(records: &Dir, id: SlotId, cache: &StatCache) -> Result<Option<Self>> {
        let dir = records.child(SLOTS)?.child(id.to_string())?;
        let Some(record): Option<SlotRecord> = read(&dir, "slot.json")? else { return Ok(None) };
        require_schema(record.schema_version, 1..=2, &dir, "slot.json")?;
        let roots = record
            .native_snapshot
            .as_ref()
            .map(|snapshot| Surface::of(snapshot.roots.iter().cloned()));
        let surface = roots.unwrap_or_else(Surface::standard);
        let (mut tree, mut contents) = (Tree::default(), Contents::default());
        if let Some(payload) = dir.find_child("payload")? {
            let found = Scanner::new(cache).surface(&payload, &surface)?;
            tree = found
                .iter()
                .filter(|(_, node)| **node != Node::Foreign)
                .map(|(name, node)| (name, node.clone()))
                .collect();
            contents.add_folder(Arc::new(payload), found);
        }
        let is_damaged = match (
            &record.native_snapshot,
            record.previous_written_paths.as_deref(),
            record.target_identity_digest,
        ) {
            (Some(snapshot), ..) => !snapshot.apply_to(&mut tree),
            (None, Some(paths @ [_, ..]), Some(digest)) => {
                matches_digest(digest, paths, &tree, &contents)? == Some(false)
            }
            _ => false,
        };
        let hold = dir.read("HELD")?.map(|reason| match String::from_utf8_lossy(&reason).trim() {
            "" => "no reason recorded".to_owned(),
            reason => reason.chars().take(500).collect(),
        });
        let action = match record.operation.as_str() {
            "replace" => Action::Select,
            "reset" => Action::Remove,
            other => serde_json::from_value(other.into()).unwrap_or(Action::Backup),
        };
        let taken = dir.stat("slot.json")?.map_or(0, |stat| stat.modified / 1_000_000_000);
        let slot = Slot {
            time: Timestamp::from_second(taken as i64).unwrap_or_default(),
            reason: record
                .native_snapshot
                .is_none()
                .then(|| "partial: only the files that were then replaced".to_owned()),
            hold,
            operation_id: record.operation_id,
            snapshot: record
                .native_snapshot
                .as_ref()
                .map(|snapshot| Digest::of_canonical("nddev.native-snapshot.v1", snapshot)),
            imported: Some(Imported {
                from: id,
                is_partial: record.native_snapshot.is_none(),
                is_damaged,
            }),
            ..Slot::new(id, action, surface, &tree)
        };
        let setup = record
            .previous_provider_state
            .and_then(|state| state.identity())
            .or(record.setup_id.map(Identity::named));
        let written = record.previous_written_paths.map(BTreeSet::from_iter);
        Ok(Some(Self { slot, tree, contents, setup, written }))
    }
}

impl Snapshot {
    /// Gives `tree` the recorded modes, and says whether it has exactly the recorded files.
    fn apply_to(&self, tree: &mut Tree) -> bool {
        let mut is_whole = tree.leaves().iter().all(|(path, _)| self.entries.contains_key(path));
        for (path, &SnapshotEntry { digest, permissions }) in &self.entries {
            let mode = permissions & 0o7777;
            match (tree.at(path).cloned(), digest) {
                (Some(Node::File { blob, .. }), Some(digest)) if blob.digest == digest => {
                    tree.set_at(path, Some(Node::File { blob, mode }))
                }
                (Some(Node::Dir { tree: inner, .. }), None) => {
                    tree.set_at(path, Some(Node::Dir { tree: inner, mode }))
                }
                (None, None) => tree.set_at(path, Some(Node::Dir { tree: Tree::default(), mode })),
                _ => is_whole = false,
            }
        }
        is_whole
    }
}

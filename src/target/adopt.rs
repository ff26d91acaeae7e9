//! Takes over a target of an older tool. The surface stays as it is, and nothing is deleted.
//!
//! The old records are moved aside last, so an interrupted takeover is simply run again.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use super::legacy::{self, OldSlot, OldState, Stamp, WrittenFields};
use super::plan::{Goal, Texts};
use super::records::JOURNAL;
use super::{Action, Installed, Intent, Slot, Survey, Target};
use crate::pi::document::Document;
use crate::pi::layout::{AGENTS, Coverage, SharedFile};
use crate::pi::region;
use crate::setup::Identity;
use crate::store::{Capture, Contents, Node, SlotId, Store, Tree};
use crate::sys::{Dir, Error, Flush, Reason, RelPath, Result, text};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Intact,
    Changed,
    Missing,
    /// The old provider kept one digest for all its files, and that no longer fits.
    Unknown,
}

#[derive(Default, Serialize)]
pub struct Adopted {
    pub setup_id: Option<String>,
    pub files: BTreeMap<RelPath, Condition>,
    pub imported_slots: Vec<SlotId>,
    pub backup_ref: Option<SlotId>,
    pub warnings: Vec<String>,
}

impl Target {
    pub(super) fn legacy_slots(&self) -> Result<Vec<SlotId>> {
        self.records.as_ref().map_or(Ok(Vec::new()), |records| legacy::slot_ids(&records.dir))
    }

    /// Gives `None` if no older tool manages the target.
    pub fn adopt(&mut self, dry_run: bool) -> Result<Option<Adopted>> {
        self.require_existing()?;
        self.require_finished()?;
        let (Some(root), true) = (self.root.clone(), self.is_legacy) else { return Ok(None) };
        let state = OldState::read(&root)?;
        self.scope = state.as_ref().map(OldState::scope);
        let survey = self.survey()?;
        let mut adopted = Adopted::default();
        let setup = self.recorded_files(&root, state.as_ref(), &survey, &mut adopted.files)?;
        adopted.setup_id = setup.as_ref().map(|setup| setup.id.clone());
        let fields = self
            .records
            .as_ref()
            .map(|records| legacy::written_fields(&records.dir))
            .transpose()?
            .unwrap_or_default();
        let old_slots = self.read_old_slots(&mut adopted.warnings)?;
        let imports = self.number_imports(&old_slots)?;
        adopted.imported_slots = imports.values().copied().collect();
        let was_interrupted = self
            .records
            .as_ref()
            .map(|records| records.dir.stat(JOURNAL))
            .transpose()?
            .flatten()
            .is_some();
        if was_interrupted {
            let advice = "the old provider was interrupted, so its last change may be partial; restoring its last slot undoes that";
            adopted.warnings.push(advice.to_owned());
        }
        if dry_run {
            return Ok(Some(adopted));
        }

        self.move_in(&mut Vec::new())?;
        self.require_finished()?;
        if !self.is_legacy {
            return Ok(None);
        }
        self.import(&old_slots, &imports, &fields)?;
        let mut texts = self.texts(&survey.found);
        let heir = Heir { fields: &fields, earlier: &old_slots };
        let installed = setup
            .map(|setup| heir.claims(setup, &adopted.files, &survey.found, &mut texts))
            .transpose()?;
        let goal = Goal { installed, ..Goal::keeping(&survey) };
        let plan = super::Plan::new(Action::Adopt, survey, goal, texts)?;
        self.set_aside(None, JOURNAL)?;
        adopted.backup_ref = self.apply(plan, &Intent::Backup.into())?.slot.map(|slot| slot.id);
        [legacy::STAMP, legacy::STATE]
            .into_iter()
            .try_for_each(|name| self.set_aside(Some(&root), name))?;
        Ok(Some(adopted))
    }

    /// The setup that the old records name, and the condition of each of its files.
    fn recorded_files(
        &self,
        root: &Dir,
        state: Option<&OldState>,
        survey: &Survey,
        files: &mut BTreeMap<RelPath, Condition>,
    ) -> Result<Option<Identity>> {
        let mut setup = state.and_then(OldState::identity);
        let present = |path: &RelPath, condition| {
            if survey.found.at(path).and_then(Node::blob).is_some() {
                condition
            } else {
                Condition::Missing
            }
        };
        if let Some(state) = state.filter(|state| !state.written_paths.is_empty()) {
            let contents = self.texts(&survey.found).contents;
            let is_intact = state.target_identity_digest.map(|digest| {
                legacy::matches_digest(digest, &state.written_paths, &survey.found, &contents)
            });
            let condition = if is_intact.transpose()?.flatten() == Some(true) {
                Condition::Intact
            } else {
                Condition::Unknown
            };
            files.extend(
                state.written_paths.iter().map(|path| (path.clone(), present(path, condition))),
            );
        } else if let Some(stamp) = self.stamp(root, setup.as_ref())? {
            for (path, digest) in &stamp.managed_files {
                let is_intact = survey
                    .found
                    .at(path)
                    .and_then(Node::blob)
                    .is_some_and(|blob| blob.digest.hex().eq_ignore_ascii_case(digest));
                files.insert(
                    path.clone(),
                    present(path, if is_intact { Condition::Intact } else { Condition::Changed }),
                );
            }
            setup = Some(Identity::named(stamp.setup_id));
        }
        if let Some(path) =
            files.keys().find(|path| survey.surface.coverage(path) != Coverage::Inside)
        {
            let message = format!(
                "the old records of {} list {path}, which no setup may claim",
                self.path.display()
            );
            return Err(
                Error::new(Reason::InvalidSetup, message).hinted("take that path out of them")
            );
        }
        Ok(setup)
    }

    /// When the old provider itself adopted a stamp, the stamp stayed the only list of its files.
    fn stamp(&self, root: &Dir, setup: Option<&Identity>) -> Result<Option<Stamp>> {
        if let Some(stamp) = Stamp::read(root)? {
            return Ok(Some(stamp));
        }
        let adopted = self
            .records
            .as_ref()
            .map(|records| records.dir.find_child(legacy::ADOPTED))
            .transpose()?
            .flatten();
        let stamp = adopted.as_ref().map(Stamp::read).transpose()?.flatten();
        Ok(stamp.filter(|stamp| setup.is_some_and(|setup| setup.id == stamp.setup_id)))
    }

    fn read_old_slots(&self, warnings: &mut Vec<String>) -> Result<Vec<OldSlot>> {
        let Some(records) = &self.records else { return Ok(Vec::new()) };
        let mut slots = Vec::new();
        for id in self.legacy_slots()? {
            match OldSlot::read(&records.dir, id, &self.cache) {
                Ok(Some(old)) => {
                    let is_damaged =
                        old.slot.imported.as_ref().is_some_and(|imported| imported.is_damaged);
                    warnings.extend(is_damaged.then(|| {
                        format!("{id} does not match its own digests, and cannot be restored")
                    }));
                    slots.push(old);
                }
                Ok(None) => {
                    warnings.push(format!("{id} was never completed, and stays where it is"))
                }
                Err(error) if matches!(error.reason, Reason::InvalidJson | Reason::NewerFormat) => {
                    warnings.push(format!("{id} stays where it is: {error}"));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(slots)
    }

    /// Maps each old slot that is not yet imported to its number here. That is its old number,
    /// unless the old provider went on numbering after we had begun to.
    fn number_imports(&self, old_slots: &[OldSlot]) -> Result<BTreeMap<SlotId, SlotId>> {
        let state = self.state()?;
        let ours = self.slots()?;
        let imported: Vec<_> = ours
            .iter()
            .filter_map(|entry| Some(entry.slot.as_ref().ok()?.imported.as_ref()?.from))
            .collect();
        let through = state.and_then(|state| state.imported_through);
        let mut newest = ours.last().map(|entry| entry.id).max(state.map(|state| state.last.slot));
        let pending = old_slots
            .iter()
            .map(|old| old.slot.id)
            .filter(|id| Some(*id) > through && !imported.contains(id));
        Ok(pending.map(|id| (id, *newest.insert(id.max(SlotId::after(newest))))).collect())
    }

    fn import(
        &mut self,
        old_slots: &[OldSlot],
        numbers: &BTreeMap<SlotId, SlotId>,
        fields: &WrittenFields,
    ) -> Result<()> {
        const DRAFT: &str = ".import";
        let (Some(records), Some(&newest)) = (&self.records, numbers.values().max()) else {
            return Ok(());
        };
        let (packs, files) = records.furnish()?;
        let mut slots = Vec::new();
        let mut write_pack = || {
            let capture = Capture::start(&self.store, &packs, DRAFT)?;
            for (index, old) in old_slots.iter().enumerate() {
                let Some(&id) = numbers.get(&old.slot.id) else { continue };
                let mut texts = Texts {
                    contents: old.contents.clone(),
                    store: &self.store,
                    target: &self.path,
                };
                let files = old
                    .written
                    .iter()
                    .flatten()
                    .map(|path| (path.clone(), Condition::Unknown))
                    .collect();
                let heir = Heir { fields, earlier: &old_slots[..index] };
                let installed = old
                    .setup
                    .clone()
                    .map(|setup| heir.claims(setup, &files, &old.tree, &mut texts))
                    .transpose()?;
                for tree in installed
                    .iter()
                    .flat_map(|installed| [&installed.tree, &installed.displaced])
                    .chain([&old.tree])
                {
                    capture.tree(&mut tree.clone(), &texts.contents)?;
                }
                slots.push(Slot {
                    id,
                    claims: installed.as_ref().map(Installed::record),
                    ..old.slot.clone()
                });
            }
            let flush = Flush::expecting(1);
            let pack = capture.finish(&flush)?;
            flush.finish(&packs).map(|()| pack)
        };
        packs.remove_all(DRAFT)?;
        let published = write_pack().and_then(|pack| {
            let id = newest.max(SlotId::after(self.store.newest_pack()));
            pack.map_or(Ok(()), |_| Store::publish(&packs, DRAFT, &packs, id, &self.cache))
        });
        packs.remove_all(DRAFT).and(published)?;
        slots.iter().try_for_each(|slot| files.write(slot.id, slot))?;
        self.reload()
    }

    /// Moves an old record, of `dir` or of the records directory, to `adopted/`.
    fn set_aside(&self, dir: Option<&Dir>, name: &str) -> Result<()> {
        let Some(records) = &self.records else { return Ok(()) };
        let dir = dir.unwrap_or(&records.dir);
        if dir.stat(name)?.is_none() {
            return Ok(());
        }
        records.dir.ensure_dir(legacy::ADOPTED, 0o700)?;
        records.dir.sync()?;
        let adopted = records.dir.child(legacy::ADOPTED)?;
        let taken = adopted.names()?;
        let mut names =
            [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}.{number}")));
        let free = names
            .find(|name| taken.iter().all(|taken| **taken != *name.as_bytes()))
            .unwrap_or_default();
        dir.rename(name, &adopted, free)?;
        adopted.sync().and_then(|()| dir.sync())
    }
}

/// Turns the old provider's list of files into claims.
struct Heir<'a> {
    fields: &'a WrittenFields,
    /// The old slots before the moment in question, oldest first.
    earlier: &'a [OldSlot],
}

impl Heir<'_> {
    /// The files are claimed as they are in `found`, since the old records hold no copy of a setup.
    fn claims(
        &self,
        setup: Identity,
        files: &BTreeMap<RelPath, Condition>,
        found: &Tree,
        texts: &mut Texts,
    ) -> Result<Installed> {
        let (mut tree, mut displaced) = (Tree::default(), Tree::default());
        for (path, &condition) in files {
            let Some(node) = found.at(path).filter(|node| node.blob().is_some()) else { continue };
            let mut original = self.original(path, &mut texts.contents);
            let mut claim = node.clone();
            if let Some(file) = SharedFile::at(path) {
                let Some((ours, rest)) =
                    self.split(file, node, original.as_ref(), condition, texts)?
                else {
                    continue;
                };
                claim = texts.compose(ours.to_bytes(), Some(node));
                original = (!rest.is_empty()).then(|| texts.compose(rest.to_bytes(), Some(node)));
            } else if path == AGENTS
                && let Some(text) =
                    texts.text(path, Some(node))?.filter(|text| region::find(text).is_some())
            {
                claim = texts.compose(region::splice(&text, b""), Some(node));
            }
            let mode = if claim.is_executable() { 0o755 } else { 0o644 };
            tree.set_at(path, claim.blob().map(|blob| Node::File { blob, mode }));
            if original.is_some() {
                displaced.set_at(path, original);
            }
        }
        Ok(Installed { setup, tree, displaced, written: BTreeMap::new() })
    }

    /// The user's file that the old provider overwrote when it last began to write `path`.
    fn original(&self, path: &RelPath, contents: &mut Contents) -> Option<Node> {
        let old = self
            .earlier
            .iter()
            .rev()
            .find(|old| !old.written.as_ref().is_some_and(|written| written.contains(path)))?;
        let is_sound = old.written.is_some()
            && old.slot.imported.as_ref().is_some_and(|imported| !imported.is_damaged);
        let original = old.tree.at(path).filter(|node| is_sound && node.blob().is_some())?;
        contents.extend(&old.contents);
        Some(original.clone())
    }

    /// Splits a shared file into the old provider's entries and the file without them. Where it is
    /// not known whose the entries are, they stay the user's.
    fn split(
        &self,
        file: SharedFile,
        node: &Node,
        original: Option<&Node>,
        condition: Condition,
        texts: &Texts,
    ) -> Result<Option<(Document, Document)>> {
        let [whole, rest, original] =
            [Some(node), Some(node), original].map(|node| texts.readable_document(file, node));
        let (Some(whole), Some(rest)) = (whole?, rest?) else { return Ok(None) };
        let ours = match self.fields.get(file.name()) {
            Some(keys) => {
                let bytes = whole.to_bytes();
                let mut members: BTreeMap<String, &RawValue> =
                    serde_json::from_slice(text::strip_bom(&bytes)).unwrap_or_default();
                members.retain(|key, _| keys.contains(key));
                let bytes = serde_json::to_vec_pretty(&members).expect("the keys are strings");
                Document::parse(file, &bytes, &texts.path_of(&file.path()))?
            }
            None if condition == Condition::Intact => whole,
            None => return Ok(None),
        };
        ours.remove_host_state();
        rest.withdraw(&ours, original?.as_ref(), None);
        Ok(Some((ours, rest)))
    }
}

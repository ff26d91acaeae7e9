//! A target as the subject of `check` and `save`.

use std::path::Path;

use super::Target;
use crate::pi::layout::RECORDS;
use crate::setup::check::{self, Finding, Kind};
use crate::setup::save::{self, Saved};
use crate::store::SlotId;
use crate::sys::{Dir, Error, Result};

impl Target {
    fn existing_root(&self) -> Result<&Dir> {
        self.require_existing()?;
        Ok(self.root.as_deref().expect("the target exists"))
    }

    /// What Pi would stumble on here, and what of our records is damaged.
    pub fn findings(&self) -> Result<Vec<Finding>> {
        let root = self.existing_root()?;
        self.require_finished()?;
        let mut findings = check::agent_directory(root)?;
        let records = self.path.join(RECORDS);
        let damaged = |path: &Path, error: &Error| Finding::refusal(Kind::Damaged, path, error);
        match self.state().map(|state| state.and_then(|state| state.claims.as_ref())) {
            Err(error) => findings.push(damaged(&records, &error)),
            Ok(Some(claims)) if !self.store.damaged_under(&claims.trees()).is_empty() => {
                let message = "the stored copy of the installed setup is damaged; install it again";
                findings.push(Finding::error(Kind::Damaged, &records, message));
            }
            Ok(_) => {}
        }
        let entries = self.slots()?;
        let file = |id: SlotId| records.join("slots").join(id.file_name());
        findings.extend(
            entries.iter().filter_map(|it| Some(damaged(&file(it.id), it.slot.as_ref().err()?))),
        );
        let slots: Vec<_> = entries.iter().filter_map(|entry| entry.slot.as_ref().ok()).collect();
        for (slot, _) in
            slots.iter().zip(self.verify_slots(&slots)).filter(|(_, is_sound)| !is_sound)
        {
            let message = format!("{} is damaged, and cannot be restored", slot.id);
            findings.push(Finding::error(Kind::Damaged, &file(slot.id), message));
        }
        Ok(findings)
    }

    /// Writes this target as the setup `id` of `catalog`.
    pub fn save(&self, id: &str, catalog: &Path, dry_run: bool) -> Result<Saved> {
        let agent = self.existing_root()?;
        self.require_finished()?;
        let claims = self.state()?.and_then(|state| state.claims.as_ref());
        let installed = claims.map(|claims| claims.load(&self.store, &[])).transpose()?;
        let installed = installed.as_ref().map(|it| save::Installed {
            setup: &it.setup,
            tree: &it.tree,
            store: &self.store,
        });
        save::save(&save::Request { id, agent, catalog, installed, dry_run })
    }
}

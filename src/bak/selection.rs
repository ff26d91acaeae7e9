//! Which versions of which sessions a restore means.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use super::catalog::{Catalog, Entry};
use super::format::Alias;
use super::search::unique_prefix;
use crate::sys::text::count;
use crate::sys::{Error, Reason, Result};

const CANDIDATES_SHOWN: usize = 5;

#[derive(Debug, Clone)]
pub enum Selection {
    All,
    /// All of one host.
    Host(Alias),
    One {
        alias: Alias,
        prefix: String,
    },
}

impl FromStr for Selection {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().split_once('/') {
            Some((alias, prefix)) if !prefix.is_empty() => {
                Ok(Self::One { alias: alias.parse()?, prefix: prefix.to_owned() })
            }
            None if text.trim().eq_ignore_ascii_case("all") => Ok(Self::All),
            _ => Err("expected `all`, or ALIAS/ID as `bak search` shows it"),
        }
    }
}

/// The newest version of each file in each project.
pub fn newest(catalog: &Catalog) -> impl Iterator<Item = &Entry> {
    let mut newest = BTreeMap::<_, &Entry>::new();
    for entry in catalog.entries() {
        let kept = newest.entry((&entry.record.file, &entry.record.cwd)).or_insert(entry);
        if entry.age() > kept.age() {
            *kept = entry;
        }
    }
    newest.into_values()
}

/// The version of the session `prefix` that is `earlier` steps before its newest, and how many
/// lie before that one.
pub fn version<'a>(
    alias: &Alias,
    catalog: &'a Catalog,
    prefix: &str,
    earlier: usize,
) -> Result<(&'a Entry, usize)> {
    let starts = |id: &&str| id.get(..prefix.len()).is_some_and(|s| s.eq_ignore_ascii_case(prefix));
    let ids: BTreeSet<_> = catalog.entries().map(|e| e.record.id.as_str()).filter(starts).collect();
    let id = match (ids.get(prefix), ids.first()) {
        (Some(id), _) => id,
        (None, Some(id)) if ids.len() == 1 => id,
        (None, None) => {
            let message = format!("`{alias}` has no session whose id starts with `{prefix}`");
            return Err(match catalog.position.gaps.first() {
                Some(gap) => Error::new(Reason::Damaged, format!("{message}, but {gap}")),
                None => Error::new(Reason::NotFound, message).hinted("find it with `bak search`"),
            });
        }
        (None, Some(_)) => {
            let shown = ids.iter().rev().take(CANDIDATES_SHOWN);
            let shown =
                shown.map(|id| format!("{alias}/{}", unique_prefix(id, ids.iter().copied())));
            let message = format!("{alias}/{prefix} is ambiguous: {} sessions start so", ids.len());
            let hint = format!("give more of the id, as in {}", Vec::from_iter(shown).join(", "));
            return Err(Error::new(Reason::Ambiguous, message).hinted(hint));
        }
    };
    let mut versions: Vec<_> = catalog.entries().filter(|entry| entry.record.id == *id).collect();
    versions.sort_unstable_by_key(|entry| entry.age());
    let index = (versions.len() - 1).checked_sub(earlier).ok_or_else(|| {
        let there = count(versions.len() - 1, "earlier version");
        Error::new(Reason::NotFound, format!("{alias}/{prefix} has {there}"))
    })?;
    Ok((versions[index], index))
}

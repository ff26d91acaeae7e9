//! What the settings point to: packages, and the files and folders of the resource lists.

use std::collections::HashSet;

use super::{Finding, Home, Kind, Severity};
use crate::pi::document::Json;
use crate::pi::entries::package_source;
use crate::pi::installed::{self, Package, RESOURCE_KEYS};
use crate::pi::layout::SharedFile;
use crate::pi::packages::{PackageId, Source};
use crate::pi::{secrets, unpacked};
use crate::sys::{RelPath, Result};

/// What is wrong with an item of the settings.
struct Fault {
    severity: Severity,
    kind: Kind,
    complaint: String,
}

fn error(kind: Kind, complaint: impl Into<String>) -> Option<Fault> {
    Some(Fault { severity: Severity::Error, kind, complaint: complaint.into() })
}

pub fn check(home: &Home) -> Result<Vec<Finding>> {
    let (mut seen, mut faults) = (HashSet::new(), Vec::new());
    for item in home.listed("packages").iter().filter_map(package_source) {
        let source = Source::parse(item);
        let fault = match seen.insert(unpacked::package_of(item).unwrap_or(source.id.clone())) {
            true => package(home, item, &source),
            false => error(Kind::Shadowed, "is listed twice"),
        };
        faults.push((item, fault));
    }
    let paths = RESOURCE_KEYS.iter().flat_map(|key| home.listed(key)).filter_map(Json::as_str);
    faults.extend(paths.filter(|it| !installed::is_pattern(it)).map(|it| (it, local(home, it))));

    let settings = home.path_of(&SharedFile::Settings.path());
    let finding = |(item, fault): (&str, Option<Fault>)| {
        let Fault { severity, kind, complaint } = fault?;
        let message = format!("`{}` {complaint}", secrets::mask(item));
        Some(Finding { severity, ..Finding::error(kind, &settings, message) })
    };
    Ok(faults.into_iter().filter_map(finding).collect())
}

fn package(home: &Home, item: &str, source: &Source) -> Option<Fault> {
    let (folder, fault) = match &source.id {
        PackageId::Local(_) => (installed::resolve(item, &home.folder), local(home, item)),
        id => (id.tree()?.beneath(&home.folder), None),
    };
    if fault.is_some() || !home.is_installed {
        return fault;
    }
    let manifest = Package::in_folder(&folder).unwrap_or_default();
    let wanted = source.version.as_deref();
    let fault = match source.id {
        PackageId::Npm(_) => npm_version(manifest.version.as_deref(), wanted),
        PackageId::Git(_) => git_commit(&folder, wanted),
        PackageId::Local(_) => None,
    };
    fault.or_else(|| {
        let real = crate::sys::canonical(&folder).ok()?;
        let missing = manifest.needs().find(|name| !installed::node_finds(name, &real))?;
        error(Kind::Missing, format!("lacks its dependency {missing}, which stops Pi"))
    })
}

const SKIPPED: &str = "so Pi skips it silently when offline";

fn npm_version(found: Option<&str>, range: Option<&str>) -> Option<Fault> {
    let Some(found) = found else {
        return error(Kind::Missing, format!("is not installed, {SKIPPED}"));
    };
    if installed::satisfies(found, range?)? {
        return None;
    }
    error(Kind::WrongVersion, format!("is installed at version {found}, {SKIPPED}"))
}

fn git_commit(clone: &std::path::Path, reference: Option<&str>) -> Option<Fault> {
    if !clone.exists() {
        return error(Kind::Missing, format!("is not installed, {SKIPPED}"));
    }
    let wanted =
        reference.filter(|it| it.len() >= 7 && it.chars().all(|c| c.is_ascii_hexdigit()))?;
    let found = installed::commit_of(clone).filter(|found| !found.starts_with(wanted))?;
    error(Kind::WrongVersion, format!("is checked out at {found}, and Pi loads that"))
}

fn local(home: &Home, item: &str) -> Option<Fault> {
    let path = installed::resolve(item, &home.folder);
    let inside =
        path.strip_prefix(&home.folder).ok().and_then(|rest| RelPath::ROOT.join_path(rest));
    let exists = match inside {
        _ if home.is_installed => path.exists(),
        Some(inside) => home.files.has(&inside),
        None => {
            let complaint = "is outside the setup, so other machines may not have it".to_owned();
            return Some(Fault { severity: Severity::Warning, kind: Kind::NotPortable, complaint });
        }
    };
    if exists { None } else { error(Kind::Missing, "does not exist, and Pi skips it silently") }
}

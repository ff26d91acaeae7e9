//! What the settings point to: packages, and the files and folders of the resource lists.

use std::collections::HashSet;
use std::path::Path;

use super::{Finding, Home, Kind};
use crate::pi::document::Json;
use crate::pi::entries::package_source;
use crate::pi::installed::{self, Package, RESOURCE_KEYS};
use crate::pi::layout::SharedFile;
use crate::pi::packages::{PackageId, Source};
use crate::pi::{secrets, unpacked};
use crate::sys::{RelPath, Result};

/// A finding's constructor, its kind, and what it says of the item.
type Fault = (fn(Kind, &Path, String) -> Finding, Kind, String);

fn error(kind: Kind, complaint: impl Into<String>) -> Option<Fault> {
    Some((|kind, path, message| Finding::error(kind, path, message), kind, complaint.into()))
}

pub fn check(home: &Home) -> Result<Vec<Finding>> {
    let mut seen = HashSet::new();
    let packages = home.listed("packages").iter().filter_map(package_source).map(|item| {
        let source = Source::parse(item);
        let is_new = seen.insert(unpacked::package_of(item).unwrap_or(source.id.clone()));
        (
            item,
            if is_new {
                package(home, item, &source)
            } else {
                error(Kind::Shadowed, "is listed twice")
            },
        )
    });
    let paths = RESOURCE_KEYS.iter().flat_map(|key| home.listed(key)).filter_map(Json::as_str);
    let paths =
        paths.filter(|item| !installed::is_pattern(item)).map(|item| (item, local(home, item)));
    let settings = home.path_of(&SharedFile::Settings.path());
    let finding = |(item, fault): (&str, Option<Fault>)| {
        let (finding, kind, complaint) = fault?;
        Some(finding(kind, &settings, format!("`{}` {complaint}", secrets::mask(item))))
    };
    Ok(packages.chain(paths).filter_map(finding).collect())
}

fn package(home: &Home, item: &str, source: &Source) -> Option<Fault> {
    let folder = match (&source.id, home.is_installed) {
        (PackageId::Local(_), _) => {
            if let Some(fault) = local(home, item) {
                return Some(fault);
            }
            installed::resolve(item, &home.folder)
        }
        (id, _) => id.tree()?.beneath(&home.folder),
    };
    if !home.is_installed {
        return None;
    }
    let manifest = Package::in_folder(&folder).unwrap_or_default();
    let skipped = "so Pi skips it silently when offline";
    match (&source.id, &source.version, &manifest.version) {
        (PackageId::Npm(_), _, None) => {
            return error(Kind::Missing, format!("is not installed, {skipped}"));
        }
        (PackageId::Git(_), ..) if !folder.exists() => {
            return error(Kind::Missing, format!("is not installed, {skipped}"));
        }
        (PackageId::Npm(_), Some(range), Some(found))
            if installed::satisfies(found, range) == Some(false) =>
        {
            return error(
                Kind::WrongVersion,
                format!("is installed at version {found}, {skipped}"),
            );
        }
        (PackageId::Git(_), Some(wanted), _)
            if wanted.len() >= 7 && wanted.chars().all(|c| c.is_ascii_hexdigit()) =>
        {
            if let Some(found) =
                installed::commit_of(&folder).filter(|found| !found.starts_with(wanted))
            {
                return error(
                    Kind::WrongVersion,
                    format!("is checked out at {found}, and Pi loads that"),
                );
            }
        }
        _ => {}
    }
    let missing = manifest.missing_dependencies(&crate::sys::canonical(&folder).ok()?);
    error(Kind::Missing, format!("lacks its dependency {}, which stops Pi", missing.first()?))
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
            return Some((
                |kind, path, it| Finding::warning(kind, path, it),
                Kind::NotPortable,
                complaint,
            ));
        }
    };
    if exists { None } else { error(Kind::Missing, "does not exist, and Pi skips it silently") }
}

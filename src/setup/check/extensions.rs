//! Extensions: which files Pi loads, and whether each can give it a factory. None is run.

use std::collections::BTreeSet;

use super::resources::is_passed_over;
use super::{Finding, Home, Kind, text_of};
use crate::pi::installed::Package;
use crate::sys::{RelPath, Result};

const LOADED: [&str; 2] = [".ts", ".js"];
const OTHER_CODE: [&str; 6] = [".mjs", ".cjs", ".mts", ".cts", ".tsx", ".jsx"];

fn ends_with(path: &RelPath, endings: &[&str]) -> bool {
    endings.iter().any(|ending| path.name().ends_with(ending.as_bytes()))
}

/// The files that stand for a whole folder.
fn entry_points(home: &Home, dir: &RelPath) -> Result<Vec<RelPath>> {
    let manifest = home.files.files.get(&dir.join("package.json")).map(text_of).transpose()?;
    let listed = manifest.and_then(|text| Package::parse(text.as_bytes())?.pi).unwrap_or_default();
    let paths =
        listed.extensions.iter().map(|it| it.trim_start_matches("./").trim_end_matches('/'));
    let listed: Vec<_> = paths.map(|it| dir.join(it)).filter(|path| home.files.has(path)).collect();
    let index = ["index.ts", "index.js"]
        .map(|name| dir.join(name))
        .into_iter()
        .find(|it| home.files.has(it));
    Ok(if listed.is_empty() { Vec::from_iter(index) } else { listed })
}

pub fn check(home: &Home) -> Result<Vec<Finding>> {
    let root = RelPath::top("extensions");
    let is_code = |path: &&RelPath| {
        !is_passed_over(path) && (ends_with(path, &LOADED) || ends_with(path, &OTHER_CODE))
    };
    let code: Vec<_> = home.files.under(&root).map(|(path, _)| path).filter(is_code).collect();
    let tops: BTreeSet<_> =
        code.iter().filter_map(|path| Some(root.join(path.segments().nth(1)?))).collect();
    let overall = entry_points(home, &root)?;
    let (mut loaded, mut unloaded) = (overall.clone(), Vec::new());
    for top in tops.into_iter().filter(|top| !overall.iter().any(|path| path.is_within(top))) {
        let is_file = home.files.files.contains_key(&top);
        let own = if is_file {
            Vec::from_iter(ends_with(&top, &LOADED).then(|| top.clone()))
        } else {
            entry_points(home, &top)?
        };
        let (kind, cause) = match overall.first() {
            Some(index) => {
                (Kind::Shadowed, format!("Pi loads {index} and no other extension beside it"))
            }
            None if !own.is_empty() => {
                loaded.extend(own);
                continue;
            }
            None if is_file => {
                (Kind::Ignored, "Pi loads only extensions that end in .ts or .js".into())
            }
            None => (
                Kind::Ignored,
                "Pi loads nothing from a folder without an index.ts or index.js".into(),
            ),
        };
        unloaded.push((Finding::error(kind, &home.path_of(&top), cause), top));
    }

    let mut findings = Vec::new();
    for (path, file) in loaded.iter().filter_map(|path| home.files.files.get_key_value(path)) {
        let text = text_of(file)?;
        if !text.contains("default") && !text.contains("exports") {
            let message = "this file has no default export, which stops Pi at its start";
            findings.push(Finding::error(Kind::InvalidExtension, &home.path_of(path), message));
        }
    }
    for (finding, top) in unloaded.into_iter().filter(|(_, top)| !home.names("extensions", top)) {
        // What another extension imports is a library, and is meant to stay unloaded.
        let name = String::from_utf8_lossy(top.name());
        let import = format!("./{}", name.split('.').next().unwrap_or_default());
        let others =
            code.iter().filter(|path| !path.is_within(&top)).map(|path| &home.files.files[*path]);
        if !others.filter_map(|file| text_of(file).ok()).any(|text| text.contains(&import)) {
            findings.push(finding);
        }
    }
    Ok(findings)
}

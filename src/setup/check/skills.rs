//! Skills: which files Pi takes for one, and which of two with one name it keeps.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::resources::{front_matter, is_passed_over, is_readme};
use super::{Finding, Home, Kind};
use crate::setup::files::{File, Files, Reader};
use crate::sys::{Dir, RelPath, Result};

const FILE: &str = "SKILL.md";
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;

struct Skill {
    name: String,
    path: PathBuf,
    /// The same file reached in two ways is one skill.
    real: PathBuf,
}

pub fn check(home: &Home) -> Result<Vec<Finding>> {
    let (skills, mut findings) = discover(&home.files, &|path| home.path_of(path))?;
    let mut winners: HashMap<&str, &Skill> = HashMap::new();
    let lost = |skill: &Skill, winner: &Skill| {
        format!(
            "Pi loads {} as the skill `{}`, and not this file",
            winner.path.display(),
            skill.name
        )
    };
    for skill in &skills {
        let winner = *winners.entry(&skill.name).or_insert(skill);
        if winner.real != skill.real {
            findings.push(Finding::error(Kind::Shadowed, &skill.path, lost(skill, winner)));
        }
    }
    for skill in if home.is_installed { shared_with_other_agents()? } else { Vec::new() } {
        let winner = winners.get(&*skill.name).filter(|winner| winner.real != skill.real);
        findings.extend(
            winner
                .map(|winner| Finding::warning(Kind::Shadowed, &skill.path, lost(&skill, winner))),
        );
    }
    Ok(findings)
}

/// Pi loads `~/.agents/skills` whatever its own directory is.
fn shared_with_other_agents() -> Result<Vec<Skill>> {
    let folder = std::env::home_dir().map(|home| home.join(".agents"));
    let Some(Ok(dir)) = folder.as_deref().map(Dir::open) else { return Ok(Vec::new()) };
    let files = Reader::new(&dir)?.roots([&RelPath::top("skills")])?;
    Ok(discover(&files, &|path| path.beneath(dir.path()))?.0)
}

/// The skills in the order in which Pi finds them.
fn discover(
    files: &Files,
    path_of: &(dyn Fn(&RelPath) -> PathBuf + Sync),
) -> Result<(Vec<Skill>, Vec<Finding>)> {
    let root = RelPath::top("skills");
    let is_loose =
        |path: &RelPath| path.parent() == root && path.name().ends_with(b".md") && !is_readme(path);
    let mut candidates: Vec<_> = files
        .under(&root)
        .filter(|(path, _)| path.name().eq_ignore_ascii_case(FILE.as_bytes()) || is_loose(path))
        .filter(|(path, _)| !is_passed_over(path))
        .collect();
    candidates.sort_by(|a, b| a.0.segments().cmp(b.0.segments()));
    let examine = |&(path, file): &(&RelPath, &File)| {
        let shown = path_of(path);
        let folders =
            std::iter::successors(Some(path.parent()), |dir| (*dir != root).then(|| dir.parent()));
        let above = folders
            .map(|dir| dir.join(FILE))
            .filter(|it| it != path && files.files.contains_key(it));
        let finding = match above.last() {
            Some(above) if above.parent() == root => Finding::error(
                Kind::Shadowed,
                &shown,
                format!("{above} hides every other skill; move that file into a folder of its own"),
            ),
            Some(above) => Finding::warning(
                Kind::Shadowed,
                &shown,
                format!("Pi looks for no skill beside or beneath {above}"),
            ),
            None if path.name() != FILE.as_bytes() && !is_loose(path) => Finding::error(
                Kind::Ignored,
                &shown,
                format!("Pi looks only for {FILE}; rename it"),
            ),
            None => return load(path, file, &shown),
        };
        Ok((None, vec![finding]))
    };
    let (skills, findings): (Vec<_>, Vec<_>) =
        candidates.par_iter().map(examine).collect::<Result<_>>()?;
    Ok((skills.into_iter().flatten().collect(), findings.concat()))
}

fn load(path: &RelPath, file: &File, shown: &Path) -> Result<(Option<Skill>, Vec<Finding>)> {
    let unloaded = |cause| {
        let message = format!("Pi does not load this skill: {cause}");
        Ok((None, vec![Finding::error(Kind::FrontMatter, shown, message)]))
    };
    let matter = match front_matter(file, shown)? {
        Ok(Some(matter)) => matter,
        Ok(None) => {
            return unloaded(
                "it must start with a `name` and a `description` between two `---` lines",
            );
        }
        Err(finding) => return Ok((None, vec![finding])),
    };
    let Some(description) = matter.description.filter(|text| !text.trim().is_empty()) else {
        return unloaded("its front matter has no text for `description`");
    };
    let folder = || String::from_utf8_lossy(path.parent().name()).into_owned();
    let name = matter.name.filter(|name| !name.is_empty()).unwrap_or_else(folder);
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    let complaints = [
        (name.len() > MAX_NAME || !name.split('-').all(is_word)).then(|| {
            format!(
                "`{name}` is not up to {MAX_NAME} lower-case letters, digits and single hyphens"
            )
        }),
        (description.encode_utf16().count() > MAX_DESCRIPTION)
            .then(|| format!("the description is longer than {MAX_DESCRIPTION} characters")),
    ];
    let findings =
        complaints.into_iter().flatten().map(|it| Finding::warning(Kind::FrontMatter, shown, it));
    Ok((Some(Skill { name, path: shown.into(), real: file.path().into() }), findings.collect()))
}

//! What switches a resource off: the patterns in the settings, and ignore files.

use globset::GlobBuilder;
use regex::bytes::{Regex, RegexBuilder};

use super::{Finding, Home, Kind, text_of};
use crate::pi::document::Json;
use crate::sys::{RelPath, Result};

/// In the order in which Pi reads them.
const IGNORE_FILES: [&str; 3] = [".gitignore", ".ignore", ".fdignore"];
const MAX_PATTERN_BYTES: usize = 1024;

/// The switches of one of Pi's resource folders.
pub struct Switches<'a> {
    home: &'a Home,
    /// The folder's list in the settings.
    items: Vec<&'a str>,
    exclusions: Vec<Regex>,
    /// The last one that matches decides.
    rules: Vec<Rule>,
}

/// A line of an ignore file.
struct Rule {
    file: RelPath,
    glob: Regex,
    is_negated: bool,
    is_for_folders: bool,
}

impl<'a> Switches<'a> {
    pub fn of(home: &'a Home, folder: &str) -> Result<Self> {
        let items: Vec<_> = home.listed(folder).iter().filter_map(Json::as_str).collect();
        let exclusions = items.iter().filter_map(|item| item.strip_prefix('!'));
        let exclusions = exclusions.filter_map(|it| glob(it, false));

        let root = RelPath::top(folder);
        let rank = |path: &RelPath| IGNORE_FILES.iter().position(|it| it.as_bytes() == path.name());
        // Only among skills does Pi go into folders, and so meet their ignore files.
        let is_read =
            |path: &RelPath| rank(path).is_some() && (folder == "skills" || path.parent() == root);
        let mut files: Vec<_> = home.files.under(&root).filter(|(path, _)| is_read(path)).collect();
        files.sort_by_key(|(path, _)| (path.segments().count(), rank(path)));
        let mut rules = Vec::new();
        for (path, file) in files {
            rules.extend(text_of(file)?.lines().filter_map(|line| Rule::parse(line, path)));
        }
        Ok(Self { home, exclusions: exclusions.collect(), items, rules })
    }

    pub fn is_off(&self, path: &RelPath) -> bool {
        self.is_excluded(path) || self.ignoring(path).is_some()
    }

    /// Whether Pi loads a resource. A `.gitignore` is written for git, so its effect is a warning.
    pub fn is_on(&self, path: &RelPath, findings: &mut Vec<Finding>) -> bool {
        if self.is_excluded(path) {
            return false;
        }
        let Some(Rule { file, .. }) = self.ignoring(path) else { return true };
        if file.name() == b".gitignore" {
            let message = format!("Pi obeys {file} too, and does not load this");
            findings.push(Finding::warning(Kind::Ignored, &self.home.path_of(path), message));
        }
        false
    }

    /// `-path` beats `+path`, which beats `!glob`. A skill also answers to its folder.
    fn is_excluded(&self, path: &RelPath) -> bool {
        if self.items.is_empty() {
            return false;
        }
        let folder = (path.name() == b"SKILL.md").then(|| path.parent());
        let paths: Vec<_> = [path].into_iter().chain(&folder).collect();
        let absolute = paths.iter().map(|it| it.beneath(&self.home.folder).display().to_string());
        let exact: Vec<_> = paths.iter().map(ToString::to_string).chain(absolute).collect();
        let is_forced = |sign: char| {
            let mut named = self.items.iter().filter_map(|item| item.strip_prefix(sign));
            named.any(|item| exact.iter().any(|it| it == item.trim_start_matches("./")))
        };
        let names = paths.iter().map(|it| String::from_utf8_lossy(it.name()).into_owned());
        let mut spellings =
            exact.iter().map(|it| it.replace(std::path::MAIN_SEPARATOR, "/")).chain(names);
        let is_matched =
            spellings.any(|it| self.exclusions.iter().any(|glob| glob.is_match(it.as_bytes())));
        is_forced('-') || (is_matched && !is_forced('+'))
    }

    /// The rule that hides `path`, or a folder above it.
    fn ignoring(&self, path: &RelPath) -> Option<&Rule> {
        let upwards = std::iter::successors(Some(path.clone()), |path| Some(path.parent()));
        upwards.take_while(|path| !path.parent().is_root()).find_map(|path| {
            let applies = |rule: &&Rule| {
                path.is_within(&rule.file.parent())
                    && rule.glob.is_match(path.as_bytes())
                    && !(rule.is_for_folders && self.home.files.files.contains_key(&path))
            };
            self.rules.iter().rfind(applies).filter(|rule| !rule.is_negated)
        })
    }
}

impl Rule {
    /// Unlike git, Pi drops a leading slash, and anchors every rule of an inner folder.
    fn parse(line: &str, file: &RelPath) -> Option<Self> {
        let line = line.trim_start_matches('\u{feff}').trim_end();
        if line.is_empty() || line.starts_with('#') {
            return None;
        }
        let (folder, pattern) = (file.parent(), line.strip_prefix('!').unwrap_or(line));
        let pattern = pattern.trim_matches('/');
        let is_anchored = pattern.contains('/') || !folder.parent().is_root();
        let between = if is_anchored { "/" } else { "/**/" };
        let pattern = format!("{}{between}{pattern}", globset::escape(&folder.to_string()));
        Some(Self {
            file: file.clone(),
            glob: glob(&pattern, true)?,
            is_negated: line.starts_with('!'),
            is_for_folders: line.ends_with('/'),
        })
    }
}

/// The library's own matcher panics on a pattern that is too large for it.
fn glob(pattern: &str, ignores_case: bool) -> Option<Regex> {
    let mut glob = GlobBuilder::new(Some(pattern).filter(|it| it.len() <= MAX_PATTERN_BYTES)?);
    let glob = glob.literal_separator(true).case_insensitive(ignores_case).build().ok()?;
    RegexBuilder::new(glob.regex()).dot_matches_new_line(true).build().ok()
}

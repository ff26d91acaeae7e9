//! The patterns with which a list of resources picks among files.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use globset::GlobBuilder;
use regex::bytes::{Regex, RegexBuilder};

use crate::pi::installed;

const MAX_PATTERN_BYTES: usize = 1024;

#[derive(Default)]
pub struct Patterns {
    base: PathBuf,
    /// If there are any, a file must match one.
    inclusions: Vec<Regex>,
    exclusions: Vec<Regex>,
    forced_on: Vec<PathBuf>,
    forced_off: Vec<PathBuf>,
}

impl Patterns {
    /// Of the items without a sign, those for which `narrows` holds are inclusions.
    pub fn new(items: &[&str], base: &Path, narrows: fn(&str) -> bool) -> Self {
        let mut patterns = Self { base: base.into(), ..Self::default() };
        let glob = |pattern: &str| match pattern.starts_with("~/") {
            true => glob(&slashed(&installed::resolve(pattern, base)), false),
            false => glob(pattern, false),
        };
        for item in items {
            match item.split_at_checked(1) {
                Some(("!", pattern)) => patterns.exclusions.extend(glob(pattern)),
                Some(("+", path)) => patterns.forced_on.push(installed::resolve(path, base)),
                Some(("-", path)) => patterns.forced_off.push(installed::resolve(path, base)),
                _ if narrows(item) => patterns.inclusions.extend(glob(item)),
                _ => {}
            }
        }
        patterns
    }

    /// `-path` beats `+path`, which beats the globs. A skill also answers to its folder.
    pub fn allows(&self, file: &Path) -> bool {
        let paths = || file.ancestors().take(1 + usize::from(file.ends_with("SKILL.md")));
        let is_in = |forced: &[PathBuf]| paths().any(|path| forced.iter().any(|it| it == path));
        let matches = |glob: &Regex| {
            let spellings = paths().flat_map(|path| {
                [Some(path), path.strip_prefix(&self.base).ok(), path.file_name().map(Path::new)]
            });
            spellings.flatten().any(|path| glob.is_match(slashed(path).as_bytes()))
        };
        let is_picked = (self.inclusions.is_empty() || self.inclusions.iter().any(matches))
            && !self.exclusions.iter().any(matches);
        (is_picked || is_in(&self.forced_on)) && !is_in(&self.forced_off)
    }
}

fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(MAIN_SEPARATOR, "/")
}

/// The library's own matcher panics on a pattern that is too large for it.
pub fn glob(pattern: &str, ignores_case: bool) -> Option<Regex> {
    let mut glob = GlobBuilder::new(Some(pattern).filter(|it| it.len() <= MAX_PATTERN_BYTES)?);
    let glob = glob.literal_separator(true).case_insensitive(ignores_case).build().ok()?;
    RegexBuilder::new(glob.regex()).dot_matches_new_line(true).build().ok()
}

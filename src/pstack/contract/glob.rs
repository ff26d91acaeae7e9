//! Globs over whole repository-relative paths. Only `*`, `**` and `?` are special.

use regex::RegexSet;

use crate::pstack::fault::{Code, Result};

pub struct Globs(RegexSet);

impl Globs {
    pub fn new(globs: &[String]) -> Result<Self> {
        let set = RegexSet::new(globs.iter().map(|glob| translate(glob)));
        set.map(Self).map_err(|cause| Code::BriefIncomplete.with(format!("globs: {cause}")))
    }

    /// A glob that ends in a name also matches all that a folder of that name holds.
    pub fn with_folders(globs: &[String]) -> Result<Self> {
        let named = globs.iter().filter(|glob| !glob.ends_with('*'));
        let inside = named.map(|glob| format!("{glob}/**"));
        Self::new(&globs.iter().cloned().chain(inside).collect::<Vec<_>>())
    }

    /// A submodule's path ends with `/`. Both `lib` and `lib/**` match it.
    pub fn matches(&self, path: &str) -> bool {
        self.0.is_match(path) || path.strip_suffix('/').is_some_and(|it| self.0.is_match(it))
    }
}

/// Glob libraries give braces and brackets a meaning, and stop `a**` at a slash.
fn translate(mut glob: &str) -> String {
    const SPECIAL: [(&str, &str); 4] =
        [("**/", "(?:.*/)?"), ("**", ".*"), ("*", "[^/]*"), ("?", "[^/]")];
    let mut pattern = String::from("(?s)^");
    while let Some(first) = glob.chars().next() {
        let (taken, meaning) = match SPECIAL.iter().find(|(sign, _)| glob.starts_with(sign)) {
            Some((sign, meaning)) => (sign.len(), (*meaning).to_owned()),
            None => (first.len_utf8(), regex::escape(&glob[..first.len_utf8()])),
        };
        pattern += &meaning;
        glob = &glob[taken..];
    }
    pattern + "$"
}

/// Why `glob` is refused. One that can match no file would make an `exclude` protect nothing.
pub fn fault(glob: &str) -> Option<&'static str> {
    if glob.starts_with('/') {
        Some("must be relative to the repository")
    } else if glob.contains('\\') {
        Some("write / for a backslash")
    } else if glob.ends_with('/') {
        Some("matches no file; end it with /**")
    } else if glob.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
        Some("has an empty, `.` or `..` segment")
    } else if glob.trim() != glob {
        Some("begins or ends with white space")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_can_stand_for_a_folder() {
        let globs = Globs::with_folders(&["tests", "**/spec", "src/*"].map(Into::into)).unwrap();
        for path in ["tests", "tests/deep/a", "src/x/spec/a", "src/a"] {
            assert!(globs.matches(path), "{path}");
        }
        for path in ["tests2/a", "lib/tests/a", "src/x/a"] {
            assert!(!globs.matches(path), "{path}");
        }
    }

    #[test]
    fn matches_whole_paths() {
        for (glob, path, expected) in [
            ("*.rs", "a.rs", true),
            ("*.rs", "src/a.rs", false),
            ("*", ".env", true),
            ("**/*.rs", "a.rs", true),
            ("**/*.rs", "x/y/a.rs", true),
            ("src/**", "src/x/a\nb", true),
            ("src/**", "src2/a", false),
            ("src/**.ts", "src/x/a.ts", true),
            ("a/**/b", "a/b", true),
            ("a?c", "aéc", true),
            ("a?c", "a/c", false),
            ("app/[id]/{a,b}", "app/[id]/{a,b}", true),
            ("[ab].rs", "a.rs", false),
            ("a.rs", "a.rs\n", false),
            ("a.rs", "axrs", false),
        ] {
            assert_eq!(
                Globs::new(&[glob.into()]).unwrap().matches(path),
                expected,
                "{glob} {path}"
            );
        }
    }
}

//! Finds values that look like secrets.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use crate::sys::text::splice;

pub const MASK: &str = "********";

/// The endings that make a key or flag the name of a secret.
const NAME: &str = r"(?i:key|token|(?:secret|passw(?:or)?d)(?:_\w+)?|passphrase|pwd|credentials?|authorization|auth|cookie|signature|[_-]pat|[_-]pass)(?:[_-]?\d+)?";
const QUOTED: &str = r#""((?:[^"\\\n]|\\.)+)""#;

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("the pattern is valid")
}

// In each of these, the first group that took part is the secret.

/// `"apiKey": "v"`, `token = 'v'`, `PASSWORD=v`, `?key=v`, `--token=v`
static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| {
    let bare = r#"(?:Bearer |Basic )?([^\s"'&,;\\{\[]{4,})"#;
    compile(&format!(r#"{NAME}\\?["']?[ \t]*[:=][ \t]*(?:\s*{QUOTED}|'([^'\n]+)'|{bare})"#))
});
/// `"--token", "v"` and `--token v`
static FLAGGED: LazyLock<Regex> = LazyLock::new(|| {
    compile(&format!(r#"--[\w.-]*{NAME}(?:"\s*,\s*{QUOTED}| +([^\s"'-][^\s"']{{3,}}))"#))
});
static IN_HEADER: LazyLock<Regex> =
    LazyLock::new(|| compile(r"\b(?:Bearer|Basic) +([\w.~+/=-]{8,})"));
static IN_URL: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"://(?:[^\s/:@"']*:([^\s/"']+)|([^\s/:@"']{16,}))@"#));
static ISSUED: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"\b((?:sk|pk|rk|gsk|xai|hf|npm|glpat|gh[pousr]|github_pat|xox[a-z])[-_][\w-]{12,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    )
});
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----\s*((?s:.)*?)\s*(?:-----END|\z)")
});

/// Whether a key or flag of this name holds a secret.
pub fn is_name(name: &str) -> bool {
    static WHOLE: LazyLock<Regex> = LazyLock::new(|| compile(&format!("{NAME}$")));
    WHOLE.is_match(name.as_bytes())
}

/// `$NAME` and `${NAME}` name a secret without holding it, and the JSON literals hold none.
fn is_harmless(value: &str) -> bool {
    let value = value.trim_start_matches("Bearer ");
    let is_variable =
        |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    matches!(value, "true" | "false" | "null")
        || value.starts_with("$(")
        || value.strip_prefix('$').is_some_and(|name| is_variable(name.trim_matches(['{', '}'])))
}

/// How often digits and letters alternate, as they keep doing in a random token.
fn turns(word: &str) -> usize {
    let pairs = word.as_bytes().windows(2);
    pairs.filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count()
}

fn captured<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = Range<usize>> {
    let groups = pattern.captures_iter(text.as_bytes());
    let found = groups.filter_map(|groups| groups.iter().skip(1).flatten().next());
    found
        .map(|it| it.range())
        .filter(|range| text.get(range.clone()).is_some_and(|it| !is_harmless(it)))
}

/// What its name, its place or its prefix marks as a secret.
pub fn find_marked(text: &str) -> Vec<Range<usize>> {
    let patterns = [&ASSIGNED, &FLAGGED, &IN_HEADER, &IN_URL, &ISSUED, &PRIVATE_KEY];
    united(patterns.iter().flat_map(|pattern| captured(pattern, text)).collect())
}

/// Long random words. In a URL, a UUID is one too.
pub fn find_random(text: &str, is_url: bool) -> Vec<Range<usize>> {
    let (mut found, mut start) = (Vec::new(), 0);
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || (is_url && b"-_".contains(byte));
    for word in text.as_bytes().split(|byte| !is_part(byte)) {
        let range = start..start + word.len();
        // These come before a commit or a digest that pins something.
        let is_pin = || ["@", "#", "sha256:"].iter().any(|end| text[..start].ends_with(end));
        if word.len() >= 24 && turns(&text[range.clone()]) >= 5 && !is_pin() {
            found.push(range);
        }
        start += word.len() + 1;
    }
    found
}

/// What is both marked as a secret and looks like one, so that prose, code and examples pass.
pub fn find_certain(text: &str) -> Vec<Range<usize>> {
    let is_token = |range: &Range<usize>| {
        let word = &text[range.clone()];
        let is_example =
            ["example", "xxxx", "your"].iter().any(|it| word.to_lowercase().contains(it));
        let is_plain =
            word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+/=".contains(&byte));
        word.len() >= 16 && is_plain && !is_example
    };
    let has = |range: &Range<usize>, kind: fn(char) -> bool| text[range.clone()].contains(kind);
    let issued = captured(&ISSUED, text).filter(|range| {
        has(range, |c| c.is_ascii_digit()) || (has(range, char::is_uppercase) && range.len() >= 32)
    });
    let marked =
        [&ASSIGNED, &FLAGGED, &IN_HEADER, &IN_URL].into_iter().flat_map(|it| captured(it, text));
    let marked = marked.filter(|range| turns(&text[range.clone()]) >= 5);
    united(issued.chain(marked).filter(is_token).collect())
}

/// Whether `text` holds a private key, and does not merely speak of one.
pub fn has_private_key(text: &str) -> bool {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        compile(r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[nr])+(?:[A-Za-z0-9+/]{16}|[A-Z][\w-]+:)")
    });
    let is_whole_file = text.trim_start().starts_with("-----BEGIN") && text.contains("PRIVATE KEY");
    is_whole_file || START.is_match(text.as_bytes())
}

/// The ranges in order, with those that touch made one.
pub fn united(mut found: Vec<Range<usize>>) -> Vec<Range<usize>> {
    found.sort_by_key(|range| range.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    found
}

/// `text` with all that may be a secret hidden, on as many lines as before.
pub fn mask(text: &str) -> String {
    let found = united([find_marked(text), find_random(text, false)].concat());
    let masks = |secret: Range<usize>| {
        (secret.clone(), vec![MASK; text[secret].split('\n').count()].join("\n"))
    };
    splice(text, found.into_iter().map(masks))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_secrets() {
        for (text, masked) in [
            (r#""apiKey": "hunter2","#, r#""apiKey": "********","#),
            (r#"{"GITHUB_TOKEN":"a\"b"}"#, r#"{"GITHUB_TOKEN":"********"}"#),
            (r#""Authorization": "Bearer abc""#, r#""Authorization": "********""#),
            ("[\"--api-key\",\n \"abc\"]", "[\"--api-key\",\n \"********\"]"),
            ("run --token abcdef now", "run --token ******** now"),
            ("postgres://me:p@ss@db/x", "postgres://me:********@db/x"),
            ("https://h/p?api_key=abcd&x=1", "https://h/p?api_key=********&x=1"),
            ("use sk-ant-api03-abcdefghijkl é", "use ******** é"),
            ("X=3f9a1c0e77b24d5a9e8f0a1b2c3d4e5f", "X=********"),
            (
                "-----BEGIN PRIVATE KEY-----\nabc\ndef\n-----END PRIVATE KEY-----\n",
                "-----BEGIN PRIVATE KEY-----\n********\n********\n-----END PRIVATE KEY-----\n",
            ),
        ] {
            assert_eq!(mask(text), masked);
        }
    }

    #[test]
    fn shows_everything_else() {
        for text in [
            r#""apiKey": "${OPENAI_API_KEY}""#,
            r#""reserveTokens": 16384, "auth": true"#,
            "git:github.com/o/r@3f9a1c0e77b24d5a9e8f0a1b2c3d4e5f3f9a1c0e",
            "ssh://git@example.org/o/r",
            "Never print a token or a password.",
        ] {
            assert_eq!(mask(text), text);
        }
    }
}

//! Finds values that look like secrets.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

const MASK: &str = "********";

/// Words that make a key or flag the name of a secret.
const SECRET_NAME: &str = r"[\w.-]*(?:key|token|(?:secret|passw(?:or)?d)(?:_\w+)?|passphrase|pwd|credentials?|authorization|auth|cookie|signature|[_-]pat|[_-]pass)(?:[_-]?\d+)?";

/// In each pattern, the first group that took part is the secret.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let quoted = r#""((?:[^"\\\n]|\\.)+)""#;
    [
        // "apiKey": "v", token = 'v', PASSWORD=v, ?key=v, --token=v
        format!(r#"(?i-u:{SECRET_NAME})\\?["']?[ \t]*[:=][ \t]*(?:\s*{quoted}|'([^'\n]+)'|(?:Bearer |Basic )?([^\s"'&,;\\{{\[]{{4,}}))"#),
        // "--token", "v" and --token v
        format!(r#"--(?i-u:{SECRET_NAME})(?:"\s*,\s*{quoted}| +([^\s"'-][^\s"']{{3,}}))"#),
        r"\b(?:Bearer|Basic) +([\w.~+/=-]{8,})".to_owned(),
        r#"://(?:[^\s/:@"']*:([^\s/"']+)|([^\s/:@"']{16,}))@"#.to_owned(),
        r"\b((?:sk|pk|rk|gsk|xai|hf|npm|glpat|gh[pousr]|github_pat|xox[a-z])[-_][\w-]{12,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)".to_owned(),
        r"BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----\s*((?s:.)*?)\s*(?:-----END|\z)".to_owned(),
    ]
    .iter()
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    .collect()
});

/// `$NAME` and `${NAME}` name a secret without holding it, and the JSON literals hold none.
fn is_harmless(value: &str) -> bool {
    let value = value.trim_start_matches("Bearer ");
    let is_variable =
        |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    matches!(value, "true" | "false" | "null")
        || value.strip_prefix('$').is_some_and(|name| is_variable(name.trim_matches(['{', '}'])))
}

/// A long run in which digits and letters keep alternating, as in a random token.
fn is_random(word: &str) -> bool {
    let bytes = word.as_bytes();
    let turns =
        bytes.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
    bytes.len() >= 24 && turns.count() >= 5
}

/// The byte ranges of `text` that look like secrets, in order and apart.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let named = PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(text));
    let named = named.filter_map(|groups| groups.iter().skip(1).flatten().next());
    let mut found: Vec<_> = named.filter(|m| !is_harmless(m.as_str())).map(|m| m.range()).collect();
    let mut start = 0;
    for word in text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()) {
        let range = start..start + word.len();
        // After `@` or `#`, it is a commit that pins a package.
        if !word.is_empty()
            && is_random(&text[range.clone()])
            && !text[..start].ends_with(['@', '#'])
        {
            found.push(range);
        }
        start += word.len() + 1;
    }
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

/// `text` with its secrets hidden, on as many lines as before.
pub fn mask(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut shown = 0;
    for secret in find(text) {
        masked.push_str(&text[shown..secret.start]);
        masked.push_str(&vec![MASK; text[secret.clone()].split('\n').count()].join("\n"));
        shown = secret.end;
    }
    masked + &text[shown..]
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

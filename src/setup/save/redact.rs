//! Puts references to environment variables in the place of secrets.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;

use serde::Serialize;

use crate::pi::config_values::Expansion;
use crate::pi::document::Document;
use crate::pi::layout::SharedFile;
use crate::pi::located::{self, Literal, Located};
use crate::pi::secrets;
use crate::sys::text::splice;
use crate::sys::{RelPath, Result};

/// A secret at least this long is no common word, so it is replaced wherever else it stands.
const DISTINCT: usize = 12;

#[derive(Serialize)]
pub struct Variable {
    pub name: String,
    pub uses: Vec<Use>,
}

#[derive(Serialize)]
pub struct Use {
    pub path: RelPath,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    /// What else a person must know or do for it to work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<&'static str>,
}

#[derive(Default)]
pub struct Redactor {
    /// Each secret's variable.
    names: HashMap<String, String>,
    uses: BTreeMap<String, Vec<Use>>,
}

impl Redactor {
    pub fn into_variables(self) -> Vec<Variable> {
        self.uses.into_iter().map(|(name, uses)| Variable { name, uses }).collect()
    }

    /// `${NAME}` for `secret`, under the name `wish` unless another secret has that.
    fn reference(&mut self, secret: &str, wish: &str, used: Use) -> String {
        let name = self.names.entry(secret.to_owned()).or_insert_with(|| {
            let mut names =
                (1..).map(|n| if n == 1 { wish.to_owned() } else { format!("{wish}_{n}") });
            names.find(|name| !self.uses.contains_key(name)).unwrap_or_default()
        });
        self.uses.entry(name.clone()).or_default().push(used);
        format!("${{{name}}}")
    }

    fn known_in(&self, text: &str) -> Vec<Range<usize>> {
        let known =
            self.names.keys().filter(|secret| secret.len() >= DISTINCT && text.contains(*secret));
        known
            .flat_map(|secret| text.match_indices(secret))
            .map(|(at, it)| at..at + it.len())
            .collect()
    }

    /// The secrets in a file that is not a shared JSON file.
    pub fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        secrets::united([secrets::find_certain(text), self.known_in(text)].concat())
    }

    pub fn text(&mut self, path: &RelPath, text: &str, found: Vec<Range<usize>>) -> String {
        let note = Some("Pi expands nothing in this file; see that it reads the variable");
        let edits = found.into_iter().map(|range| {
            let before = text[..range.start].trim_end_matches([' ', '"', '\'', '=', ':']);
            let word = before.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next();
            let wish =
                word.filter(|word| word.len() > 6 && secrets::is_name(word)).unwrap_or("PI_SECRET");
            let used = Use { path: path.clone(), entry: None, note };
            (range.clone(), self.reference(&text[range], &variable_name(&[wish]), used))
        });
        splice(text, edits)
    }

    pub fn shared_file(&mut self, file: SharedFile, text: &str) -> Result<String> {
        let path = Path::new(file.name());
        let located = Located::parse(Some(file), text.as_bytes(), path)?;
        let (mut edits, mut wrapped, mut has_proxy_login) = (Vec::new(), Vec::new(), false);
        for literal in located.literals() {
            let found =
                secrets::united([literal.secrets(file), self.known_in(literal.value)].concat());
            if found.is_empty() {
                continue;
            }
            let (wish, keys) = (wished_name(file, &literal), literal.keys());
            let used = |note| Use { path: file.path(), entry: Some(keys.join(".")), note };
            let note = match (&keys[..], literal.expansion(file)) {
                (["httpProxy"], _) => {
                    let note =
                        Some("the setting is left out; set this and HTTP_PROXY to the whole URL");
                    self.uses.entry("HTTPS_PROXY".into()).or_default().push(used(note));
                    has_proxy_login = true;
                    continue;
                }
                (["mcpServers", server, "args", _], _) => {
                    wrapped.push(server.to_string());
                    Some("Pi expands nothing in `args`, so the server now starts through sh")
                }
                (_, Expansion::Pi) => None,
                (_, Expansion::None) => {
                    Some("Pi expands nothing here; move the secret to a header")
                }
                (_, Expansion::Unknown) => {
                    Some("Pi expands nothing here; see that its reader does")
                }
            };
            let references = found.into_iter().map(|range| {
                (range.clone(), self.reference(&literal.value[range], &wish, used(note)))
            });
            edits
                .push((literal.range.clone(), located::quoted(&splice(literal.value, references))));
        }
        let mut text = located.edited(edits);
        wrapped.dedup();
        for server in wrapped {
            text = self.through_shell(&text, &server)?;
        }
        let document = Document::parse(file, text.as_bytes(), path)?;
        if has_proxy_login {
            document.withdraw(&Document::parse(file, br#"{"httpProxy":0}"#, path)?, None, None);
        }
        let mut text = String::from_utf8_lossy(&document.to_bytes()).into_owned();
        for comment in document.comments() {
            text = text.replace(&comment, &secrets::mask(&comment));
        }
        Ok(text)
    }

    /// Has `sh` start a server of `mcp.json`, and expand our references in its arguments.
    fn through_shell(&self, text: &str, server: &str) -> Result<String> {
        let file = SharedFile::Mcp;
        let located = Located::parse(Some(file), text.as_bytes(), Path::new(file.name()))?;
        let [command, args] =
            ["command", "args"].map(|key| located.at(&["mcpServers", server, key]));
        let Some((command, args)) = command.zip(args.and_then(|it| it.as_array())) else {
            return Ok(text.to_owned());
        };
        let words = [command].into_iter().chain(&args.elements).filter_map(located::string);
        let script: Vec<_> = words.map(|word| self.shell_word(word)).collect();
        let script = located::quoted(&format!("exec {}", script.join(" ")));
        Ok(located.edited(vec![
            (located::range(command), located::quoted("sh")),
            (located::range(args), format!(r#"["-c", {script}]"#)),
        ]))
    }

    /// One word for `sh`, in which only our references and Pi's leading `~/` have a meaning.
    fn shell_word(&self, word: &str) -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-+:@,=".contains(c);
        if !word.is_empty() && word.chars().all(is_plain) {
            return word.to_owned();
        }
        let escaped = ["\\", "\"", "`", "$"]
            .iter()
            .fold(word.to_owned(), |word, c| word.replace(c, &format!("\\{c}")));
        let live = self.uses.keys().map(|name| format!("${{{name}}}"));
        let word = live
            .fold(escaped, |word, reference| word.replace(&format!("\\{reference}"), &reference));
        format!(
            "\"{}\"",
            word.strip_prefix("~/").map_or(word.clone(), |rest| format!("$HOME/{rest}"))
        )
    }
}

fn wished_name(file: SharedFile, literal: &Literal) -> String {
    let what = match literal.name() {
        name if name.eq_ignore_ascii_case("authorization") => "token",
        name if secrets::is_name(name) => {
            name.trim_start_matches(['-']).trim_start_matches("X-").trim_start_matches("x-")
        }
        _ => "secret",
    };
    match (file, &literal.keys()[..]) {
        // A name like `TOKEN` says too little once it is in the user's own environment.
        (SharedFile::Mcp, [_, _, "env", name]) if name.contains('_') && *name != "API_KEY" => {
            variable_name(&[name])
        }
        (SharedFile::Settings, ["apiKeys", provider]) => variable_name(&[provider, "API_KEY"]),
        (SharedFile::Settings, [owner, _, ..]) | (_, [_, owner, _, ..]) => {
            variable_name(&[owner, what])
        }
        _ => variable_name(&["pi", what]),
    }
}

/// `["my-api", "apiKey"]` gives `MY_API_API_KEY`.
fn variable_name(words: &[&str]) -> String {
    let mut name = String::new();
    let mut after_lower_case = false;
    for c in words.join("_").chars() {
        let is_break = !c.is_ascii_alphanumeric() || (after_lower_case && c.is_ascii_uppercase());
        if is_break && !name.is_empty() && !name.ends_with('_') {
            name.push('_');
        }
        name.extend(c.is_ascii_alphanumeric().then(|| c.to_ascii_uppercase()));
        after_lower_case = c.is_ascii_lowercase();
    }
    if name.starts_with(|c: char| c.is_ascii_uppercase()) { name } else { format!("PI_{name}") }
}

//! Puts references to environment variables in the place of secrets.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use serde::Serialize;

use crate::pi::config_values::{self, Expansion};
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

impl Use {
    fn of(file: SharedFile, literal: &Literal) -> Self {
        let keys = literal.keys();
        let note = match (&keys[..], literal.expansion(file)) {
            (["httpProxy"], _) => {
                Some("the setting is left out; set this and HTTP_PROXY to the whole URL")
            }
            (["mcpServers", _, "args", _], _) => {
                Some("Pi expands nothing in `args`, so the server now starts through sh")
            }
            (_, Expansion::Pi) => None,
            (_, Expansion::None) => Some("Pi expands nothing here; move the secret to a header"),
            (_, Expansion::Unknown) => Some("Pi expands nothing here; see that its reader does"),
        };
        Self { path: file.path(), entry: Some(keys.join(".")), note }
    }
}

#[derive(Default)]
pub struct Redactor {
    /// The distinct secrets of the shared files.
    known: BTreeSet<String>,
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

    /// Notes the secrets of a shared file, so that they are also found where nothing marks them.
    pub fn learn(&mut self, file: SharedFile, text: &str) -> Result<()> {
        for literal in parse(file, text)?.literals() {
            let found = literal.secrets(file).into_iter().map(|range| &literal.value[range]);
            let distinct = found.filter(|it| it.len() >= DISTINCT && !secrets::is_example(it));
            self.known.extend(distinct.map(str::to_owned));
        }
        Ok(())
    }

    fn known_in(&self, text: &str) -> Vec<Range<usize>> {
        let present = self.known.iter().filter(|secret| text.contains(*secret));
        let places = present.flat_map(|secret| text.match_indices(secret));
        places.map(|(at, secret)| at..at + secret.len()).collect()
    }

    /// The secrets in a file that is not a shared JSON file.
    pub fn find_in(&self, path: &RelPath, text: &str) -> Vec<Range<usize>> {
        secrets::united([config_values::secrets_in_file(path, text), self.known_in(text)].concat())
    }

    pub fn text(&mut self, path: &RelPath, text: &str, found: Vec<Range<usize>>) -> String {
        let note = Some("Pi expands nothing in this file; see that it reads the variable");
        let edits = found.into_iter().map(|range| {
            let name = secrets::name_before(text, range.start);
            let wish = if name.len() > 6 && secrets::is_name(name) { name } else { "PI_SECRET" };
            let used = Use { path: path.clone(), entry: None, note };
            (range.clone(), self.reference(&text[range], &variable_name(&[wish]), used))
        });
        splice(text, edits)
    }

    pub fn shared_file(&mut self, file: SharedFile, text: &str) -> Result<String> {
        let located = parse(file, text)?;
        let (mut edits, mut servers, mut has_proxy_login) = (Vec::new(), BTreeSet::new(), false);
        for literal in located.literals() {
            let found =
                secrets::united([literal.secrets(file), self.known_in(literal.value)].concat());
            match literal.keys()[..] {
                _ if found.is_empty() => continue,
                ["httpProxy"] => {
                    let used = Use::of(file, &literal);
                    self.uses.entry("HTTPS_PROXY".into()).or_default().push(used);
                    has_proxy_login = true;
                    continue;
                }
                ["mcpServers", server, "args", _] => drop(servers.insert(server.to_owned())),
                _ => {}
            }
            let value = self.with_references(file, &literal, found);
            edits.push((literal.range, located::quoted(&value)));
        }
        let mut text = located.edited(edits);
        for server in servers {
            text = self.through_shell(&text, &server)?;
        }
        let path = Path::new(file.name());
        let document = Document::parse(file, text.as_bytes(), path)?;
        if has_proxy_login {
            document.withdraw(&Document::parse(file, br#"{"httpProxy":0}"#, path)?, None, None);
        }
        let mut text = String::from_utf8_lossy(&document.to_bytes()).into_owned();
        for comment in document.comments() {
            let known = secrets::united(self.known_in(&comment));
            let masks = known.into_iter().map(|range| (range, secrets::MASK.to_owned()));
            text = text.replace(&comment, &secrets::mask(&splice(&comment, masks)));
        }
        Ok(text)
    }

    fn with_references(
        &mut self,
        file: SharedFile,
        literal: &Literal,
        found: Vec<Range<usize>>,
    ) -> String {
        let (value, wish) = (literal.value, wished_name(file, literal));
        let edits = found.into_iter().map(|range| {
            let reference = self.reference(&value[range.clone()], &wish, Use::of(file, literal));
            // A shell expands nothing between single quotes.
            let is_quoted = literal.is_script(file) && ends_in_single_quotes(&value[..range.start]);
            (range, if is_quoted { format!("'\"{reference}\"'") } else { reference })
        });
        splice(value, edits)
    }

    /// Has `sh` start a server of `mcp.json`, and expand our references in its arguments.
    fn through_shell(&self, text: &str, server: &str) -> Result<String> {
        let located = parse(SharedFile::Mcp, text)?;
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

fn parse(file: SharedFile, text: &str) -> Result<Located<'_>> {
    Located::parse(Some(file), text.as_bytes(), Path::new(file.name()))
}

fn ends_in_single_quotes(script: &str) -> bool {
    let open = script.chars().fold(None, |open, c| match open {
        None if c == '"' || c == '\'' => Some(c),
        Some(quote) if quote == c => None,
        _ => open,
    });
    open == Some('\'')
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
    let name = secrets::words(&words.join("_")).join("_").to_uppercase();
    if name.starts_with(|c: char| c.is_ascii_uppercase()) { name } else { format!("PI_{name}") }
}

//! Secrets and environment references in the strings of the shared JSON files.

use std::ops::Range;

use super::layout::SharedFile;
use super::located::Literal;
use super::secrets;

/// What people write where a local server wants some key and checks none.
const PLACEHOLDERS: [&str; 16] = [
    "dummy",
    "empty",
    "false",
    "llama",
    "lm-studio",
    "lmstudio",
    "local",
    "mock",
    "no-key",
    "none",
    "not-needed",
    "oauth",
    "ollama",
    "sk-no-key-required",
    "true",
    "unused",
];

/// Who makes `${NAME}` in a string into that variable's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expansion {
    /// Pi, or the shell that it hands the string to.
    Pi,
    /// Nobody: Pi uses the string as it is.
    None,
    /// It is not Pi's key, so whatever reads it decides.
    Unknown,
}

impl Literal<'_> {
    pub fn expansion(&self, file: SharedFile) -> Expansion {
        use SharedFile::{Mcp, Models, Settings};
        match (file, &self.keys()[..]) {
            (Mcp, ["mcpServers", _, "env" | "headers", _] | [.., "oauth", "clientSecret"])
            | (Models, ["providers", _, "apiKey"] | [.., "headers", _])
            | (Settings, ["shellCommandPrefix"] | ["apiKeys", _]) => Expansion::Pi,
            (Mcp, ["mcpServers", _, "url" | "command" | "cwd"] | ["mcpServers", _, "args", _])
            | (Models, [.., "baseUrl"])
            | (Settings, ["httpProxy"] | ["packages", ..]) => Expansion::None,
            _ => Expansion::Unknown,
        }
    }

    /// What names the value: its flag, or its key.
    pub fn name(&self) -> &str {
        let flag = self.after.filter(|word| word.starts_with('-') && !word.contains('='));
        let mut keys = self.keys.iter().map(String::as_str);
        flag.or(keys.rfind(|key| key.parse::<usize>().is_err())).unwrap_or_default()
    }

    /// The parts of the value that are secrets, in order.
    pub fn secrets(&self, file: SharedFile) -> Vec<Range<usize>> {
        let (name, value) = (self.name(), self.value);
        if file == SharedFile::Keybindings
            || ["description", "id", "name", "clientId"].contains(&name)
        {
            return secrets::find_certain(value);
        }
        let start = ["Bearer ", "Basic ", "Token "].iter().find(|scheme| {
            value.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
        });
        let whole = start.map_or(0, |scheme| scheme.len())..value.len();
        let is_named = secrets::is_name(name) || self.keys[0] == "apiKeys";
        if is_named && !value.starts_with('!') && could_be_secret(&value[whole.clone()]) {
            return vec![whole];
        }
        let mut found = secrets::find_marked(value);
        // A host name, a folder or an API's root may hold an account's id, which is no secret.
        if !is_path(value) && name != "baseUrl" {
            let host = value.find("://").map(|start| start + 3);
            let rest = host
                .map_or(0, |host| value[host..].find('/').map_or(value.len(), |end| host + end));
            let random = secrets::find_random(&value[rest..], host.is_some());
            found.extend(random.into_iter().map(|range| rest + range.start..rest + range.end));
        }
        secrets::united(found)
    }
}

fn is_path(value: &str) -> bool {
    let is_absolute =
        value.starts_with('/') && value[1..].contains('/') && !value.contains(['+', '=']);
    is_absolute || ["~/", "./", "../"].iter().any(|start| value.starts_with(start))
}

fn could_be_secret(value: &str) -> bool {
    let is_key_press = ["ctrl+", "alt+", "shift+"].iter().any(|start| value.starts_with(start));
    !(value.is_empty()
        || is_path(value)
        || is_key_press
        || value.starts_with("--")
        || has_reference(value)
        || is_bare_variable(value)
        || PLACEHOLDERS.contains(&value.to_lowercase().as_str()))
}

/// Whether `value` has `${NAME}` or `$NAME` in it.
pub fn has_reference(value: &str) -> bool {
    value.split('$').skip(1).any(|rest| {
        let name =
            rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or("");
        (rest.starts_with('{') && rest.contains('}')) || (name.len() > 1 && is_upper_case(name))
    })
}

/// Whether `value` is the name of a key's variable, which older Pi versions looked up.
pub fn is_bare_variable(value: &str) -> bool {
    is_upper_case(value) && ["_KEY", "_TOKEN", "_SECRET"].iter().any(|end| value.ends_with(end))
}

fn is_upper_case(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

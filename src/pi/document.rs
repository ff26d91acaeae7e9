//! A shared JSON file, read as Pi reads it and edited without disturbing the rest of its text.

use std::collections::BTreeMap;
use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstNode, CstObject, CstRootNode};

use super::layout::SharedFile;
use crate::sys::{Error, Reason, Result};

/// The largest file that is edited rather than copied.
pub const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_DEPTH: usize = 100;

/// A value as JavaScript sees it: `1.50` equals `1.5`, and of two equal keys the last counts.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Json {
    Null,
    Bool(bool),
    Number(f64),
    String(String),
    Array(Vec<Json>),
    Object(BTreeMap<String, Json>),
}

impl Json {
    pub fn of(node: &CstNode) -> Self {
        if let Some(object) = node.as_object() {
            let members = object.properties().into_iter();
            let members = members.filter_map(|p| Some((p.decoded_name()?, Self::of(&p.value()?))));
            Self::Object(members.collect())
        } else if let Some(array) = node.as_array() {
            Self::Array(array.elements().iter().map(Self::of).collect())
        } else if let Some(text) = node.as_string_lit() {
            Self::String(text.decoded_value().unwrap_or_else(|_| text.raw_value()))
        } else if let Some(flag) = node.as_boolean_lit() {
            Self::Bool(flag.value())
        } else {
            node.to_string().parse().map_or(Self::Null, Self::Number)
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Object(members) => members.get(key),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }
}

pub struct Document {
    pub file: SharedFile,
    has_bom: bool,
    root: CstRootNode,
    object: CstObject,
}

impl Document {
    /// Parses the bytes of `file`; `path` names it in errors. A blank file has no entries.
    pub fn parse(file: SharedFile, bytes: &[u8], path: &Path) -> Result<Self> {
        let text = decode(bytes, path)?;
        let root = parse(text, file == SharedFile::Models, path)
            .map_err(|error| error.hinted("correct the file; Pi cannot read it either"))?;
        let start = text.len() - text.trim_start().len();
        let object = root
            .object_value_or_create()
            .ok_or_else(|| syntax_error(path, &text.as_bytes()[..start], "Expected an object"))?;
        Ok(Self { file, has_bom: text.len() < bytes.len(), root, object })
    }

    pub fn empty(file: SharedFile) -> Self {
        Self::parse(file, b"{}\n", Path::new("")).expect("an empty object parses")
    }

    pub fn object(&self) -> &CstObject {
        &self.object
    }

    pub fn value(&self) -> Json {
        Json::of(&self.object.clone().into())
    }

    pub fn is_empty(&self) -> bool {
        self.object.properties().is_empty() && self.comments().is_empty()
    }

    pub fn comments(&self) -> Vec<String> {
        fn collect(nodes: Vec<CstNode>, comments: &mut Vec<String>) {
            for node in nodes {
                comments.extend(node.as_comment().map(|comment| comment.raw_value()));
                collect(node.children(), comments);
            }
        }
        let mut comments = Vec::new();
        collect(self.root.children(), &mut comments);
        comments
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        format!("{}{}", if self.has_bom { "\u{feff}" } else { "" }, self.root).into_bytes()
    }
}

/// Checks that `text` is plain JSON, and says where and why if it is not.
pub fn check_strict(text: &str, path: &Path) -> Result<()> {
    parse(text, false, path).map(drop)
}

/// `is_lenient` allows `//` comments and trailing commas.
fn parse(text: &str, is_lenient: bool, path: &Path) -> Result<CstRootNode> {
    let invalid =
        |offset: usize, cause: &str| syntax_error(path, &text.as_bytes()[..offset], cause);
    check_characters(text, is_lenient).map_err(|(offset, cause)| invalid(offset, cause))?;
    let options = ParseOptions {
        allow_comments: is_lenient,
        allow_trailing_commas: is_lenient,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    CstRootNode::parse(text, &options)
        .map_err(|error| invalid(error.range().start, &error.kind().to_string()))
}

/// Refuses a file too large to edit, before it is read.
pub fn check_size(size: u64, path: &Path) -> Result<()> {
    if size <= MAX_TEXT_BYTES {
        return Ok(());
    }
    let message =
        format!("{} is larger than the limit of {} MiB", path.display(), MAX_TEXT_BYTES >> 20);
    Err(Error::new(Reason::LimitExceeded, message))
}

/// The text of a JSON file, without its byte order mark.
pub fn decode<'a>(bytes: &'a [u8], path: &Path) -> Result<&'a str> {
    if matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, _, 0, ..] | [0, _, 0, _, ..]) {
        let message = format!("{} is UTF-16, which Pi cannot read", path.display());
        return Err(Error::new(Reason::InvalidJson, message).hinted("save it as UTF-8"));
    }
    let bytes = crate::sys::text::strip_bom(bytes);
    str::from_utf8(bytes).map_err(|error| {
        syntax_error(path, &bytes[..error.valid_up_to()], "This is not UTF-8")
            .hinted("save it as UTF-8")
    })
}

/// An error at the position that follows `before`. It quotes nothing, as the file may hold keys.
fn syntax_error(path: &Path, before: &[u8], cause: &str) -> Error {
    let before = String::from_utf8_lossy(before);
    let line = before.matches('\n').count() + 1;
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    let message = format!("{}: line {line}, column {column}: {cause}", path.display());
    Error::new(Reason::InvalidJson, message).hinted("correct the file")
}

/// Finds what the parser lets pass and Pi's `JSON.parse` does not, and bounds the nesting.
fn check_characters(text: &str, is_lenient: bool) -> Result<(), (usize, &'static str)> {
    let mut depth = 0_usize;
    let mut chars = text.char_indices();
    while let Some((offset, c)) = chars.next() {
        match c {
            '"' => loop {
                match chars.next() {
                    None | Some((_, '"')) => break,
                    Some((_, '\\')) => drop(chars.next()),
                    Some((at, ..' ')) => {
                        return Err((at, "A string holds a raw line break or tab"));
                    }
                    Some(_) => {}
                }
            },
            '/' if !is_lenient => return Err((offset, "Comments are not allowed")),
            '/' if text[offset..].starts_with("/*") => {
                return Err((offset, "Only // comments are allowed"));
            }
            '/' => drop(chars.find(|&(_, c)| c == '\n')),
            '{' | '[' if depth == MAX_DEPTH => {
                return Err((offset, "Nested more than 100 levels deep"));
            }
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            ' ' | '\t' | '\r' | '\n' | '!'..='~' => {}
            _ => {
                return Err((
                    offset,
                    "Unexpected character, such as a curly quote or a no-break space",
                ));
            }
        }
    }
    Ok(())
}

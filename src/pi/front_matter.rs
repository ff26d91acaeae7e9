//! The YAML at the top of a skill or a prompt template.

use std::collections::HashSet;

use yaml_rust2::parser::Parser;
use yaml_rust2::scanner::TScalarStyle;
use yaml_rust2::{Event, Yaml};

/// The two members that decide whether Pi loads a skill. Pi takes only strings for them.
#[derive(Debug, Default, PartialEq)]
pub struct FrontMatter {
    pub name: Option<String>,
    pub description: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Invalid {
    pub line: usize,
    pub column: usize,
    pub cause: String,
}

impl FrontMatter {
    /// `None` if `text` does not start with a block between two `---` lines.
    pub fn of(text: &str) -> Result<Option<Self>, Invalid> {
        let rest = text.trim_start_matches('\u{feff}').strip_prefix("---");
        let block = rest.and_then(|rest| Some(&rest[..rest.find("\n---").or(rest.find("\r---"))?]));
        block.map(Self::parse).transpose()
    }

    /// Reads events rather than a document, so that no alias is ever expanded.
    fn parse(block: &str) -> Result<Self, Invalid> {
        let invalid = |at: &yaml_rust2::scanner::Marker, cause: String| Invalid {
            line: at.line(),
            column: at.col() + 1,
            cause,
        };
        let (mut parser, mut matter) = (Parser::new_from_str(block), Self::default());
        let (mut depth, mut is_map, mut keys) = (0, false, HashSet::new());
        let mut key: Option<Option<String>> = None;
        loop {
            let (event, at) =
                parser.next_token().map_err(|it| invalid(it.marker(), it.info().into()))?;
            let string = match event {
                Event::StreamEnd => return Ok(matter),
                Event::MappingStart(..) | Event::SequenceStart(..) => {
                    is_map |= depth == 0 && matches!(event, Event::MappingStart(..));
                    depth += 1;
                    continue;
                }
                Event::MappingEnd | Event::SequenceEnd => {
                    depth -= 1;
                    None
                }
                Event::Scalar(text, TScalarStyle::Plain, ..) => Yaml::from_str(&text).into_string(),
                Event::Scalar(text, ..) => Some(text),
                // What it stands for is unknown here; taking it for a string raises no false alarm.
                Event::Alias(_) => Some("alias".to_owned()),
                _ => continue,
            };
            if depth != 1 || !is_map {
                continue;
            }
            match key.take().as_ref().map(Option::as_deref) {
                None if string.as_ref().is_some_and(|key| !keys.insert(key.clone())) => {
                    return Err(invalid(&at, "this key is set twice".into()));
                }
                None => key = Some(string),
                Some(Some("name")) => matter.name = string,
                Some(Some("description")) => matter.description = string,
                Some(_) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_description_as_pi_does() {
        let description = |text| FrontMatter::of(text).unwrap().unwrap().description;
        for text in [
            "---\ndescription: a b\n---\n",
            "\u{feff}---\r\nmetadata:\r\n  description: [x]\r\ndescription: 'a b'\r\n---",
            "---\nname: x\ndescription: >-\n  a\n  b\n---\n: body",
        ] {
            assert_eq!(description(text).as_deref(), Some("a b"), "{text}");
        }
        assert_eq!(description("---\ndescription: 7\n---"), None);
        assert_eq!(description("---\n- description\n- x\n---"), None);
        assert_eq!(FrontMatter::of("\n---\ndescription: x\n---"), Ok(None));
    }

    #[test]
    fn names_the_line_of_a_fault() {
        let line = |text| FrontMatter::of(text).unwrap_err().line;
        assert_eq!(line("---\nname: x\ndescription: Use when: asked\n---"), 3);
        assert_eq!(line("---\nname: x\n\nname: y\n---"), 4);
    }
}

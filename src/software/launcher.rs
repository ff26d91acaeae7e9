//! `bin/pi`: a short script that names one version's program. It alone says which version is
//! current, so one rename switches, on every platform.

use std::io::Read;
use std::path::Path;

use super::prefix::{Installed, RECORDS};
use crate::sys::host::Platform;
use crate::sys::{self, Context, Dir, Kind, Result};

pub const FOLDER: &str = "bin";
pub const FILE: &str = if Platform::HOST.is_windows() { "pi.cmd" } else { "pi" };
pub const PATH: &str = if Platform::HOST.is_windows() { "bin/pi.cmd" } else { "bin/pi" };
pub const MARK: &str = "Written by pi-setup-system for Pi ";
const MAX_BYTES: u64 = 64 << 10;

pub enum Launcher {
    Missing,
    Foreign,
    Ours { name: String, bytes: Vec<u8> },
}

impl Launcher {
    pub fn read(prefix: &Path) -> Result<Self> {
        let Some(bin) = Dir::find(&prefix.join(FOLDER))? else { return Ok(Self::Missing) };
        let mut bytes = Vec::new();
        match bin.stat(FILE)?.map(|stat| stat.kind) {
            None => return Ok(Self::Missing),
            Some(Kind::File) => {
                let read = bin.open_file(FILE)?.take(MAX_BYTES).read_to_end(&mut bytes);
                read.at("read", &bin.path_of(FILE))?
            }
            Some(_) => return Ok(Self::Foreign),
        };
        let text = String::from_utf8_lossy(&bytes);
        let name = text.lines().nth(1).and_then(|line| line.split_once(MARK));
        match name.map(|(_, name)| name.to_owned()) {
            Some(name) => Ok(Self::Ours { name, bytes }),
            None => Ok(Self::Foreign),
        }
    }
}

pub fn script(prefix: &Path, Installed { name, entry, node, .. }: &Installed) -> Vec<u8> {
    let (program, node) =
        (format!("{name}/{entry}"), node.as_ref().map(|node| node.to_string_lossy()));
    if Platform::HOST.is_windows() {
        let node = node.map(|node| format!("\"{}\" ", node.replace('%', "%%"))).unwrap_or_default();
        let program = program.replace('/', "\\").replace('%', "%%");
        // cmd reads a script line by line as it runs. The failed jump makes it let go of this one.
        let start = format!("goto #none# 2>nul || {node}\"%~dp0..\\{program}\" %*");
        return format!("@echo off\r\nrem {MARK}{name}\r\n{start}\r\n").into_bytes();
    }
    let node = node.map(|node| sys::shell_word(&node) + " ").unwrap_or_default();
    let [prefix, program] = [&*prefix.to_string_lossy(), &program].map(sys::shell_word);
    // The relative path survives a move of the prefix, and the absolute one a link to this script.
    format!(
        "#!/bin/sh\n# {MARK}{name}\nprefix=${{0%/*}}/..\n\
         [ ! -L \"$0\" ] && [ -d \"$prefix/{RECORDS}\" ] || prefix={prefix}\n\
         exec {node}\"$prefix\"/{program} \"$@\"\n"
    )
    .into_bytes()
}

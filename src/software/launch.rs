//! Starts the current Pi on a target.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::BufReader;
use std::path::Path;
use std::process::Command;

use super::{Installed, Prefix};
use crate::setup::PiSource;
use crate::store::StatCache;
use crate::sys::{Context, Dir, Error, Hasher, Kind, Reason, Result, process};

pub const PREFIX_VARIABLE: &str = "PI_SETUP_SYSTEM_PREFIX";
/// As a `--prefix`, stands for [`PREFIX_VARIABLE`]. Pi splits its update command at every space.
pub const PREFIX_OF_LAUNCH: &str = "@launch";
const UPDATE_VARIABLE: &str = "PI_SELF_UPDATE_COMMAND";
/// Among a version's records: a stat cache for the entry file alone.
const ENTRY_CACHE: &str = "entry";
/// A file up to this size is hashed sooner than a cache is read.
const SMALL: u64 = 256 << 10;

/// Becomes Pi. This returns only if it cannot.
pub fn launch(prefix: &Path, target: &Path, arguments: &[OsString]) -> Result<Infallible> {
    let prefix = Prefix::open(prefix)?;
    let current = prefix.require_current()?;
    let repair = || format!("`provision` or `{}` repairs it", prefix.command("software install"));
    check_entry(&prefix, current).map_err(|error| error.hinted(repair()))?;
    crate::target::require_whole(target)?;

    let words = current.command(&prefix.folder(current));
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(arguments);
    command.env("PI_CODING_AGENT_DIR", target).env(PREFIX_VARIABLE, prefix.path());
    if let Ok(binary) = std::env::current_exe() {
        command.env("PI_SETUP_SYSTEM_BIN", &binary);
        point_updates_at(&binary, &prefix, current, &mut command);
    }
    process::hand_over(&mut command).map_err(|error| {
        let hint = if current.node.is_some() {
            format!("{}, with --node if Node has moved", repair())
        } else {
            repair()
        };
        error.because(Reason::CannotStart).hinted(hint)
    })
}

fn point_updates_at(binary: &Path, prefix: &Prefix, current: &Installed, command: &mut Command) {
    let word = |path: &Path| {
        path.to_str().filter(|text| !text.contains(char::is_whitespace)).map(str::to_owned)
    };
    let program = word(binary).or_else(|| {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders =
            binary.parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&path));
        command.env("PATH", std::env::join_paths(folders).ok()?);
        word(Path::new(binary.file_name()?))
    });
    let Some(program) = program else { return };
    let prefix = word(prefix.path()).unwrap_or_else(|| PREFIX_OF_LAUNCH.to_owned());
    let source = if current.source == PiSource::Standalone { " --standalone" } else { "" };
    command.env(
        UPDATE_VARIABLE,
        format!("{program} software install --prefix {prefix} --version {{version}}{source}"),
    );
}

fn check_entry(prefix: &Prefix, current: &Installed) -> Result<()> {
    let path = current.entry.beneath(&prefix.folder(current));
    let (dir, name) = (Dir::open(path.parent().unwrap_or(&path))?, current.entry.name());
    let tampered = || {
        Error::new(
            Reason::DigestMismatch,
            format!("{} is not the program that was installed", path.display()),
        )
    };
    let stat = dir.stat(name)?.filter(|stat| stat.kind == Kind::File).ok_or_else(tampered)?;
    // Only those who may write the prefix can keep a cache in it.
    let notes = (stat.size > SMALL)
        .then(|| {
            Dir::create_all(&prefix.records_of(current).join(ENTRY_CACHE), &mut Vec::new()).ok()
        })
        .flatten();
    let mut cache = notes.as_ref().map(StatCache::load).unwrap_or_default();
    if cache.get(name, &stat) == Some(current.entry_digest) {
        return Ok(());
    }
    let (started, mut hasher) = (std::time::SystemTime::now(), Hasher::default());
    std::io::copy(&mut BufReader::with_capacity(SMALL as usize, dir.open_file(name)?), &mut hasher)
        .at("read", &path)?;
    if hasher.finish() != current.entry_digest {
        return Err(tampered());
    }
    cache.put(name, &stat, current.entry_digest, started);
    notes.inspect(|notes| drop(cache.save(notes)));
    Ok(())
}

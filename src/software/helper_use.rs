//! Gives the program of a helper to run: the target's pinned copy, or one in the user's cache.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::helpers::{self, Program};
use super::modules::Machine;
use super::{Network, Supply};
use crate::setup::{Helper, Word};
use crate::sys::{Context, Digest, Dir, Error, Flush, Hasher, Lock, LockMode, Reason, Result};
use crate::sys::{process, text};
use crate::target::{PATIENCE, Target};

const STAGING: &str = ".staging";
const BUSY: &str = ".busy";

/// Downloads the helper if neither copy exists, unless the target's setup pins it.
pub fn helper_program(target: &Path, name: &Word, helper: &Helper) -> Result<PathBuf> {
    let placed = target.join(helpers::place_of(name, &helper.version, name).to_string());
    if let Some(pinned) = pinned_digest(target, name)? {
        return verified(placed, pinned).map_err(|error| {
            error.hinted(format!("run: {}", text::command_line("reinstall", target)))
        });
    }
    if process::is_program(&placed) {
        return Ok(placed);
    }
    let (cache, folder) = (cache()?, helpers::folder_name(name, &helper.version));
    let cached = cache.join(&folder).join(helpers::file_name(name));
    if !process::is_program(&cached) {
        download(name, helper, &cache, &folder)?;
    }
    Ok(cached)
}

/// The user who runs Pi may be unable to read the records, as in an image that root has built.
/// Any other fault in them may hide a pin, so it must not lead to an unpinned program.
fn pinned_digest(target: &Path, name: &str) -> Result<Option<Digest>> {
    let target = match Target::open(target, LockMode::Shared, PATIENCE) {
        Err(error) if error.reason == Reason::PermissionDenied => return Ok(None),
        target => target?,
    };
    let claims = target.state()?.and_then(|state| state.claims.as_ref());
    Ok(claims.and_then(|claims| claims.setup.locked.get(&helpers::lock_id(name)).copied()))
}

fn verified(path: PathBuf, pinned: Digest) -> Result<PathBuf> {
    let mut hasher = Hasher::default();
    File::open(&path).and_then(|mut file| io::copy(&mut file, &mut hasher)).at("read", &path)?;
    if hasher.finish() == pinned && process::is_program(&path) {
        return Ok(path);
    }
    Err(Error::new(Reason::DigestMismatch, format!("{} is not as it was pinned", path.display())))
}

fn cache() -> Result<PathBuf> {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let usual = std::env::home_dir().map(|home| home.join(".cache"));
    let cache = named.into_iter().chain(usual).find(|path| path.is_absolute());
    let cache = cache.ok_or_else(|| Error::new(Reason::NotFound, "there is no home directory"))?;
    Ok(cache.join(env!("CARGO_PKG_NAME")).join("helpers"))
}

fn download(name: &Word, helper: &Helper, cache: &Path, folder: &str) -> Result<()> {
    let machine = Machine::host();
    if helpers::build(helper, machine).is_none() {
        let message =
            format!("its makers have no build for {} with this C library", machine.platform);
        return Err(Error::new(Reason::Unsupported, message));
    }
    // Pi's own switch. A mirror is named on purpose, and is often inside the closed network.
    let is_offline = std::env::var("PI_OFFLINE")
        .is_ok_and(|value| ["1", "true", "yes"].contains(&value.to_lowercase().as_str()));
    if is_offline && Helper::mirror(name).is_none() {
        return Err(Error::new(Reason::Network, "PI_OFFLINE forbids the download"));
    }
    let supply = Supply::from(Network::default().writing_to(cache));
    let pin = helpers::published(name, helper, &[machine.platform], &supply.network)?;
    let programs = helpers::programs(name, helper, &pin, machine)?;

    let root = Dir::create_all(cache, &mut Vec::new())?;
    let _turn = Lock::acquire(&root, BUSY, LockMode::Exclusive, PATIENCE)?;
    if process::is_program(&root.path_of(folder).join(helpers::file_name(name))) {
        return Ok(());
    }
    root.remove_all(STAGING)?;
    let placed = stage(&root, &programs, &supply)
        .and_then(|()| root.remove_all(folder))
        .and_then(|()| root.rename(STAGING, &root, folder));
    placed.and(root.remove_all(STAGING))
}

fn stage(root: &Dir, programs: &[Program], supply: &Supply) -> Result<()> {
    root.create_dir(STAGING, 0o755)?;
    let (staging, flush) = (root.child(STAGING)?, Flush::expecting(programs.len()));
    supply.map(programs, |program, bytes| {
        let name = helpers::file_name(&program.name);
        let (mut file, path) = (staging.create_with_mode(&name, 0o755)?, staging.path_of(&name));
        io::copy(bytes, &mut file).at("write", &path)?;
        flush.file(&file, &path)
    })?;
    flush.dir(&staging).and_then(|()| flush.finish(root))
}

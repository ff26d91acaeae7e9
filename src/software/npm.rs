//! Asks npm to resolve dependencies. It installs nothing and runs no script.

use std::collections::BTreeMap;
use std::io::Seek;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use semver::Version;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Network;
use super::integrity::Integrity;
use super::lock::Closure;
use super::modules::{Module, Modules, Name, Place};
use crate::pi::secrets;
use crate::sys::progress::Progress;
use crate::sys::{Context, Error, Reason, RelPath, Result, process, text};

const PATIENCE: Duration = Duration::from_secs(600);
const MANIFEST: &str = "package.json";
const LOCKS: [&str; 2] = ["npm-shrinkwrap.json", "package-lock.json"];
/// Pi supplies the peers of its packages, and so installs none. `--prefix` is left out, as it
/// would hide the global configuration from npm.
const ARGUMENTS: &str = "install --package-lock-only --package-lock --lockfile-version=3 \
    --ignore-scripts --legacy-peer-deps --install-strategy=hoisted --workspaces=false \
    --global=false --save --dry-run=false --omit-lockfile-registry-resolved=false --no-audit --no-fund \
    --no-update-notifier --prefer-online --loglevel=error";
const DEPENDENCIES: [&str; 2] = ["dependencies", "optionalDependencies"];
const INSTALL_SCRIPTS: [&str; 4] = ["preinstall", "install", "postinstall", "prepare"];

#[derive(Deserialize)]
struct PackageLock {
    packages: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: Option<String>,
    version: String,
    integrity: String,
    os: Words,
    cpu: Words,
    libc: Words,
    optional: bool,
    dev: bool,
    in_bundle: bool,
    has_install_script: bool,
    dependencies: BTreeMap<String, String>,
    optional_dependencies: BTreeMap<String, String>,
    // Old packages give these in several shapes.
    engines: Value,
    bin: Value,
}

#[derive(Default, Deserialize)]
#[serde(untagged)]
enum Words {
    #[default]
    None,
    One(String),
    Many(Vec<String>),
}

impl Words {
    fn list(&self) -> Vec<String> {
        match self {
            Self::None => Vec::new(),
            Self::One(word) => vec![word.clone()],
            Self::Many(words) => words.clone(),
        }
    }
}

pub fn pi(version: &Version, network: &Network) -> Result<Closure> {
    let (name, what) = (Closure::name(), format!("Pi {version}"));
    let manifest = json!({"dependencies": {&*name: version.to_string()}});
    let entries = resolve(&what, &manifest, &BTreeMap::new(), network)?;
    let own = entries.get(&Place::top(&name).path().to_string());
    let entry =
        own.and_then(|own| RelPath::parse(own.bin["pi"].as_str()?.trim_start_matches("./")));
    Ok(Closure {
        version: version.clone(),
        node: own.and_then(|own| own.engines["node"].as_str()).unwrap_or("*").to_owned(),
        entry: entry.ok_or_else(|| failure(&what, "its package names no program `pi`"))?,
        modules: modules(&what, &entries, network)?,
    })
}

/// The package `name` at `range`, with its dependencies.
pub fn package(name: &Name, range: Option<&str>, network: &Network) -> Result<Modules> {
    let (what, range) = (format!("npm:{name}"), range.filter(|range| !range.is_empty()));
    let manifest = json!({"dependencies": {&**name: range.unwrap_or("latest")}});
    modules(&what, &resolve(&what, &manifest, &BTreeMap::new(), network)?, network)
}

/// The dependencies of a checkout with these `files`, and whether it wants an install script.
pub fn checkout(
    what: &str,
    files: &BTreeMap<String, Vec<u8>>,
    network: &Network,
) -> Result<(Modules, bool)> {
    let Some(bytes) = files.get(MANIFEST) else { return Ok(Default::default()) };
    let mut manifest: Map<String, Value> = serde_json::from_slice(text::strip_bom(bytes))
        .map_err(|cause| failure(what, &format!("its {MANIFEST} is invalid: {cause}")))?;
    // Left out, their dependencies would be missing, and their names be looked up in a registry.
    if manifest.get("workspaces").is_some_and(|list| !list.is_null() && *list != json!([])) {
        return Err(failure(what, "it has npm workspaces, which a lock cannot hold")
            .because(Reason::Unsupported)
            .hinted("use its package from a registry, or list it in a layer that has no lock"));
    }
    let has_script =
        |name: &&str| manifest.get("scripts").is_some_and(|all| all[*name].is_string());
    let wants_script = INSTALL_SCRIPTS.iter().any(has_script);
    let is_filled = |value: &Value| value.as_object().is_some_and(|map| !map.is_empty());
    if !DEPENDENCIES.iter().filter_map(|key| manifest.get(*key)).any(is_filled) {
        return Ok((Modules::default(), wants_script));
    }
    manifest.retain(|key, _| DEPENDENCIES.contains(&key.as_str()) || key == "overrides");
    let entries = resolve(what, &manifest.into(), files, network)?;
    Ok((modules(what, &entries, network)?, wants_script))
}

fn failure(what: &str, cause: &str) -> Error {
    Error::new(Reason::ToolFailed, format!("cannot pin {what}: {}", secrets::mask(cause)))
}

fn resolve(
    what: &str,
    manifest: &Value,
    files: &BTreeMap<String, Vec<u8>>,
    network: &Network,
) -> Result<BTreeMap<String, Entry>> {
    network.require(&format!("resolve {what}"))?;
    let declared = DEPENDENCIES.iter().filter_map(|key| manifest[key].as_object()).flatten();
    require_registry(
        what,
        declared.map(|(name, range)| (name, range.as_str().unwrap_or_default())),
    )?;
    let npm = process::find("npm").ok_or_else(|| {
        failure(what, "npm resolves dependencies, and it is not on PATH")
            .hinted("run `lock` on a machine that has npm; no other command needs it")
    })?;
    let scratch = tempfile::tempdir().at("create a folder in", &std::env::temp_dir())?;
    let (here, manifest) = (scratch.path(), manifest.to_string().into_bytes());
    let locks = LOCKS.into_iter().filter_map(|name| Some((name, files.get(name)?)));
    for (name, bytes) in locks.chain([(MANIFEST, &manifest)]) {
        std::fs::write(here.join(name), bytes).at("write in", here)?;
    }
    let mut command = Command::new(npm);
    command.args(ARGUMENTS.split(' ')).current_dir(here);
    if let Some(registry) = &network.registry {
        // Not as an argument, which other users can read.
        command.env_remove("NPM_CONFIG_REGISTRY").env("npm_config_registry", registry.to_string());
    }
    let finished = process::run(&mut command, PATIENCE)?;
    if !finished.status.success() {
        return Err(failure(what, &finished.complaint())
            .hinted("check the name, the version, and the registry in your .npmrc"));
    }
    let path = here.join(LOCKS[usize::from(!files.contains_key(LOCKS[0]))]);
    let lock: PackageLock = serde_json::from_slice(&std::fs::read(&path).at("read", &path)?)
        .map_err(|cause| failure(what, &format!("npm wrote an unknown lock: {cause}")))?;
    Ok(lock.packages)
}

/// A lock holds no address, so every dependency must be a registry's.
fn require_registry<'a>(
    what: &str,
    mut ranges: impl Iterator<Item = (&'a String, &'a str)>,
) -> Result<()> {
    match ranges.find(|(_, range)| !range.starts_with("npm:") && range.contains([':', '/'])) {
        None => Ok(()),
        Some((name, _)) => {
            Err(failure(what, &format!("it needs `{name}` from outside a registry"))
                .because(Reason::Unsupported)
                .hinted(
                    "publish that dependency to a registry, or copy the package into the setup",
                ))
        }
    }
}

fn modules(what: &str, entries: &BTreeMap<String, Entry>, network: &Network) -> Result<Modules> {
    // A bundled dependency comes in its parent's tarball.
    let wanted = || {
        entries.iter().filter(|(path, entry)| !(path.is_empty() || entry.dev || entry.in_bundle))
    };
    for (path, entry) in wanted() {
        let is_bundled = |name| {
            entries.get(&format!("{path}/node_modules/{name}")).is_some_and(|it| it.in_bundle)
        };
        let ranges = entry.dependencies.iter().chain(&entry.optional_dependencies);
        require_registry(
            what,
            ranges
                .filter(|(name, _)| !is_bundled(*name))
                .map(|(name, range)| (name, range.as_str())),
        )?;
    }
    let module = |(path, entry): (&String, &Entry)| {
        let invalid = |cause: String| failure(what, &format!("{path}: {cause}"));
        let place = Place::try_from(path.clone()).map_err(invalid)?;
        let name =
            entry.name.clone().map_or_else(|| Ok(place.name()), Name::try_from).map_err(invalid)?;
        let version = Version::parse(&entry.version).map_err(|cause| invalid(cause.to_string()))?;
        let module = Module {
            integrity: integrity(&name, &version, Integrity::parse(&entry.integrity), network)?,
            name: Some(name).filter(|name| *name != place.name()),
            version,
            os: entry.os.list(),
            cpu: entry.cpu.list(),
            libc: entry.libc.list(),
            optional: entry.optional,
            install_script: entry.has_install_script,
        };
        Ok((place, module))
    };
    wanted().map(module).collect::<Result<_>>().map(Modules)
}

/// Where npm knows only a SHA-1 or no digest, the tarball is downloaded and hashed.
fn integrity(
    name: &Name,
    version: &Version,
    known: Option<Integrity>,
    network: &Network,
) -> Result<Integrity> {
    if let Some(strong) = known.clone().filter(Integrity::is_strong) {
        return Ok(strong);
    }
    let mut tarball = network.tarball(name, version, &Progress::start("Downloading", None))?;
    let shown = format!("{name}@{version}");
    if let Some(weak) = known
        && weak.like(&mut tarball).at("read", Path::new(&shown))? != weak
    {
        let message = format!("the registry's {shown} does not have the digest that it lists");
        return Err(Error::new(Reason::DigestMismatch, message));
    }
    tarball.rewind().and_then(|()| Integrity::of(tarball)).at("read", Path::new(&shown))
}

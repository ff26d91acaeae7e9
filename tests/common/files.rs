//! Writes, reads and snapshots scratch directories.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

pub const RECORDS: &str = ".pi-setup-system";

/// Everything below a folder, by its path with `/` between the names.
pub type Snapshot = BTreeMap<String, Item>;

/// Modes are 0 on Windows.
#[derive(Clone, PartialEq, Eq)]
pub enum Item {
    File { bytes: Vec<u8>, mode: u32 },
    Dir { mode: u32 },
    Link(PathBuf),
    Special,
}

impl fmt::Debug for Item {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File { bytes, mode } => {
                write!(formatter, "{mode:o} {:?}", String::from_utf8_lossy(bytes))
            }
            Self::Dir { mode } => write!(formatter, "{mode:o} dir"),
            Self::Link(to) => write!(formatter, "-> {}", to.display()),
            Self::Special => write!(formatter, "special"),
        }
    }
}

/// A directory, which need not exist. Whatever writes in it creates the missing parents.
#[derive(Debug, Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn path(&self, path: &str) -> PathBuf {
        path.split('/').filter(|name| !name.is_empty()).fold(self.0.clone(), |at, to| at.join(to))
    }

    pub fn folder(&self, path: &str) -> Self {
        Self(self.path(path))
    }

    pub fn as_str(&self) -> &str {
        self.0.to_str().unwrap()
    }

    fn with_parents(&self, path: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn mkdir(&self, path: &str) -> &Self {
        fs::create_dir_all(self.path(path)).unwrap();
        self
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::write(self.with_parents(path), bytes).unwrap();
        self
    }

    pub fn write_all(&self, files: &[(&str, &str)]) -> &Self {
        files.iter().fold(self, |folder, (path, text)| folder.write(path, text))
    }

    #[cfg(unix)]
    pub fn link(&self, path: &str, to: impl AsRef<Path>) -> &Self {
        std::os::unix::fs::symlink(to, self.with_parents(path)).unwrap();
        self
    }

    #[cfg(unix)]
    pub fn chmod(&self, path: &str, mode: u32) -> &Self {
        let mode = std::os::unix::fs::PermissionsExt::from_mode(mode);
        fs::set_permissions(self.path(path), mode).unwrap();
        self
    }

    /// Removes whatever is there, if anything.
    pub fn remove(&self, path: &str) -> &Self {
        let path = self.path(path);
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => fs::remove_dir_all(path).unwrap(),
            Ok(_) => fs::remove_file(path).unwrap(),
            Err(_) => {}
        }
        self
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        match fs::read_to_string(self.path(path)) {
            Ok(text) => text,
            Err(cause) => panic!("{path}: {cause}"),
        }
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> serde_json::Value {
        serde_json::from_str(self.read(path).trim_start_matches('\u{feff}')).unwrap()
    }

    pub fn mode(&self, path: &str) -> u32 {
        mode(&self.path(path).symlink_metadata().unwrap())
    }

    /// Empty if the folder is missing.
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot_without(None)
    }

    /// A snapshot without our records.
    pub fn surface(&self) -> Snapshot {
        self.snapshot_without(Some(RECORDS))
    }

    fn snapshot_without(&self, skipped: Option<&str>) -> Snapshot {
        let mut snapshot = Snapshot::new();
        let mut pending = Vec::from_iter(self.0.exists().then(|| (self.0.clone(), String::new())));
        while let Some((dir, prefix)) = pending.pop() {
            for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
                let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
                if skipped == Some(&name) {
                    continue;
                }
                let (path, found) = (entry.path(), entry.metadata().unwrap());
                let item = if found.is_dir() {
                    pending.push((path, format!("{name}/")));
                    Item::Dir { mode: mode(&found) }
                } else if found.is_symlink() {
                    Item::Link(fs::read_link(path).unwrap())
                } else if found.is_file() {
                    Item::File { bytes: fs::read(path).unwrap(), mode: mode(&found) }
                } else {
                    Item::Special
                };
                snapshot.insert(name, item);
            }
        }
        snapshot
    }

    /// Replaces the folder's content by a snapshot's.
    #[cfg(unix)]
    pub fn reset_to(&self, snapshot: &Snapshot) -> &Self {
        self.remove("");
        for (path, item) in snapshot {
            match item {
                Item::File { bytes, mode } => self.write(path, bytes).chmod(path, *mode),
                Item::Dir { mode } => self.mkdir(path).chmod(path, *mode),
                Item::Link(to) => self.link(path, to),
                Item::Special => panic!("{path} cannot be copied"),
            };
        }
        self
    }
}

#[cfg(unix)]
fn mode(found: &fs::Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(found) & 0o7777
}

#[cfg(not(unix))]
fn mode(_: &fs::Metadata) -> u32 {
    0
}

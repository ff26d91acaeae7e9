//! The exact state of a checkout, and the paths in which two states differ.
//!
//! The index names every file that git finds unchanged, so only the others are read and hashed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::git::{self, Git, path_text};
use super::repo_id::RepoIds;
use super::sight::{self, Sight};
use crate::pstack::fault::{Code, Result};
use crate::pstack::ids::Hash;
use crate::sys::{self, Context, Hasher, threads};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Working,
    /// The evidence was taken on a clean tree, so it speaks for the commit.
    Committed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fingerprint {
    pub repo_id: Hash,
    pub kind: Kind,
    pub commit_sha: String,
    pub tree_sha: String,
    pub index_tree: String,
    pub dirty: bool,
    pub workspace_digest: Hash,
    pub policy_version: u32,
}

impl Fingerprint {
    /// Equal for two fingerprints exactly when they match.
    pub fn state(&self) -> Hash {
        let Self { repo_id, commit_sha, tree_sha, workspace_digest, policy_version, .. } = self;
        Hash::of_json(&(repo_id, commit_sha, tree_sha, workspace_digest, policy_version))
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.state() == other.state()
    }
}

/// A fingerprint, with enough to tell later which paths have changed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub fingerprint: Fingerprint,
    /// Git's mode and object id for each path whose content is not the commit's.
    uncommitted: BTreeMap<String, String>,
    pub(crate) sight: Sight,
    /// When the index was last written.
    indexed_at: Option<SystemTime>,
}

/// A working tree, at the commit that it had when it was found.
pub struct Checkout {
    pub root: PathBuf,
    common: PathBuf,
    index: PathBuf,
    commit: String,
    tree: String,
}

/// What `git status` lists.
#[derive(Default)]
struct Status {
    is_staged: bool,
    /// The paths whose content may not be the index's, and whether each is gone.
    unstaged: BTreeMap<Vec<u8>, bool>,
    /// The `.gitignore` and `.gitattributes` files that are themselves ignored.
    hidden_rules: Vec<Vec<u8>>,
}

struct Survey {
    fingerprint: Fingerprint,
    unstaged: Vec<Unstaged>,
    hidden_rules: Vec<Vec<u8>>,
    submodules: Vec<Vec<u8>>,
}

impl Checkout {
    /// The checkout that holds `dir`.
    pub fn find(dir: &Path) -> Result<Self> {
        let places = ["--path-format=absolute", "--show-toplevel", "--git-common-dir"];
        let git = Git::new(dir, "rev-parse", &places);
        let found = git.with(|git| git.args(["--git-path", "index", "HEAD", "HEAD^{tree}"])).text();
        let found = found.map_err(|fault| match Git::new(dir, "rev-parse", &places).bytes() {
            Ok(_) => Code::FingerprintUnsupported
                .with(format!("the repository at {} has no commit", dir.display()))
                .hinted("make a first commit"),
            Err(_) if fault.hint.is_none() => fault.hinted("run this in a git checkout"),
            Err(_) => fault,
        })?;
        let [root, common, index, commit, tree] = found.split('\n').collect::<Vec<_>>()[..] else {
            let detail = format!("git gave no usable path for {}", dir.display());
            let hint = "use git 2.31 or later, and a path without line breaks";
            return Err(Code::FingerprintUnsupported.with(detail).hinted(hint));
        };
        let resolved = |path| sys::canonical(Path::new(path)).at("resolve", Path::new(path));
        Ok(Self {
            root: resolved(root)?,
            common: resolved(common)?,
            index: index.into(),
            commit: commit.to_owned(),
            tree: tree.to_owned(),
        })
    }

    pub fn repo_ids(&self) -> Result<RepoIds> {
        RepoIds::read(&self.root, &self.common)
    }

    pub fn fingerprint(&self) -> Result<Fingerprint> {
        Ok(self.survey(None)?.fingerprint)
    }

    fn snapshot(&self, earlier: Option<&Snapshot>) -> Result<Snapshot> {
        let indexed_at = self.index.metadata().and_then(|index| index.modified()).ok();
        let since = earlier.and_then(|it| it.indexed_at).filter(|then| Some(*then) != indexed_at);
        let Survey { fingerprint, unstaged, hidden_rules, submodules } = self.survey(since)?;
        let uncommitted =
            if fingerprint.dirty { self.uncommitted(&unstaged, since)? } else { BTreeMap::new() };
        let sight = self.sight(&hidden_rules, &submodules)?;
        Ok(Snapshot { fingerprint, uncommitted, sight, indexed_at })
    }

    fn sight(&self, hidden_rules: &[Vec<u8>], submodules: &[Vec<u8>]) -> Result<Sight> {
        let submodules = submodules.par_iter().map(|path| {
            let folder = self.root.join(sys::os_str(path));
            if folder.is_symlink() || !folder.join(".git").exists() {
                return Ok((path_text(path), None));
            }
            let inner = Self::find(&folder)?;
            if inner.root != folder {
                return Ok((path_text(path), None));
            }
            let sight =
                inner.sight(&inner.status(None)?.hidden_rules, &refuse_blind_spots(&folder)?)?;
            Ok((path_text(path), Some(sight)))
        });
        Sight::read(&self.root, &self.common, hidden_rules, submodules.collect::<Result<_>>()?)
    }

    fn survey(&self, since: Option<SystemTime>) -> Result<Survey> {
        let identify = || {
            refuse_blind_spots(&self.root).and_then(|submodules| Ok((submodules, self.repo_ids()?)))
        };
        let (status, ids) = threads::join(|| self.status(since), identify);
        let (Status { is_staged, unstaged, hidden_rules }, (submodules, ids)) = (status?, ids?);
        let contents = unstaged.into_par_iter().map(|(path, is_gone)| {
            // A path that is gone may still lead somewhere, if its folder has become a link.
            let place = self.root.join(sys::os_str(&path));
            let content = if is_gone { Content::Deleted } else { Content::at(&place)? };
            Ok((path, content))
        });
        let contents = contents.collect::<Result<Vec<_>>>()?;
        let index_tree = if is_staged {
            ScratchIndex::of(self, None)?.git("write-tree", &[]).text()?
        } else {
            self.tree.clone()
        };
        let files: Vec<_> = contents.iter().map(|(path, found)| (path_text(path), found)).collect();
        let fingerprint = Fingerprint {
            repo_id: ids.issued,
            kind: Kind::Working,
            commit_sha: self.commit.clone(),
            tree_sha: self.tree.clone(),
            dirty: is_staged || !files.is_empty(),
            workspace_digest: Hash::of_json(&(files, &index_tree)),
            index_tree,
            policy_version: 1,
        };
        Ok(Survey { fingerprint, unstaged: contents, hidden_rules, submodules })
    }

    /// Files written `since` then are read, whatever the index says: they may have been added under
    /// a filter that has been taken away again.
    fn status(&self, since: Option<SystemTime>) -> Result<Status> {
        let everything = ["--untracked-files=all", "--ignore-submodules=none", "--no-renames"];
        let form = ["--porcelain=v1", "-z", "--ignored=matching"];
        let backdated = since.map(|_| ScratchIndex::of(self, since)).transpose()?;
        let git = match &backdated {
            Some(index) => index.git("status", &form),
            None => Git::new(&self.root, "status", &form),
        };
        let output = git.with(|git| git.args(everything)).bytes()?;
        let mut status = Status::default();
        for record in git::records(&output) {
            let [staged, unstaged, b' ', path @ ..] = record else { continue };
            if *staged == b'!' {
                status.hidden_rules.extend(sight::is_rule_file(path).then(|| path.to_vec()));
                continue;
            }
            if matches!((staged, unstaged), (b'U', _) | (_, b'U') | (b'A', b'A') | (b'D', b'D')) {
                let detail =
                    format!("{} has a conflict in {}", self.root.display(), path_text(path));
                return Err(Code::FingerprintUnsupported.with(detail).hinted("resolve it first"));
            }
            status.is_staged |= !matches!(staged, b' ' | b'?');
            if *unstaged != b' ' {
                let path = path.strip_suffix(b"/").unwrap_or(path);
                status.unstaged.insert(path.to_vec(), *unstaged == b'D');
            }
        }
        Ok(status)
    }

    /// Git works out the ids, so that a file keeps its id when it is committed through a filter.
    fn uncommitted(
        &self,
        unstaged: &[Unstaged],
        since: Option<SystemTime>,
    ) -> Result<BTreeMap<String, String>> {
        let index = ScratchIndex::of(self, since)?;
        let (gone, present): (Vec<_>, Vec<_>) =
            unstaged.iter().partition(|(_, content)| *content == Content::Deleted);
        index.update(&["--force-remove"], &gone)?;
        index.update(&["--add", "--replace", "--info-only"], &present)?;
        let diff = index.git("diff-index", &git::RAW);
        let diff = diff.with(|git| git.args(["--cached", &self.commit, "--"])).bytes()?;
        let mut uncommitted: BTreeMap<_, _> =
            git::differences(&diff).into_iter().map(|found| (found.path, found.after)).collect();
        for (path, content) in present {
            if let Content::Repository { dirty: Some(_), .. } = content {
                let inner = Snapshot::take(&self.root.join(sys::os_str(path)))?.uncommitted;
                let from_here = |(name, id)| (format!("{}/{name}", path_text(path)), id);
                uncommitted.extend(inner.into_iter().map(from_here));
            }
        }
        Ok(uncommitted)
    }
}

/// Git does not look at a file that is marked skip-worktree or assume-unchanged, nor into the folder
/// of a submodule that is not checked out. Gives the paths of the submodules.
fn refuse_blind_spots(root: &Path) -> Result<Vec<Vec<u8>>> {
    // Modes make the list several times as long, and only submodules call for them.
    let has_submodules = root.join(".gitmodules").exists();
    let list = Git::new(root, "ls-files", &["-v", "-z"]);
    let output = list.with(|git| git.args(has_submodules.then_some("--stage"))).bytes()?;
    let mut submodules = Vec::new();
    for record in git::records(&output) {
        let name = || {
            let tab = record.iter().position(|&byte| byte == b'\t').filter(|_| has_submodules);
            &record[tab.unwrap_or(1) + 1..]
        };
        let path = || root.join(sys::os_str(name()));
        if !matches!(record[0], b'H' | b'M') {
            return Err(Code::FingerprintIndexFlagsUnsupported
                .with(format!("git is told to overlook edits to {}", path().display()))
                .hinted(
                    "clear the mark with `git update-index --no-assume-unchanged` or \
                     `--no-skip-worktree`, or run `git sparse-checkout disable`",
                ));
        }
        if has_submodules && record[2..].starts_with(git::SUBMODULE.as_bytes()) {
            refuse_blind_submodule(&path())?;
            submodules.push(name().to_vec());
        }
    }
    Ok(submodules)
}

fn refuse_blind_submodule(folder: &Path) -> Result<()> {
    if folder.is_symlink() || !folder.read_dir().is_ok_and(|mut files| files.next().is_some()) {
        return Ok(());
    }
    if folder.join(".git").exists() {
        return refuse_blind_spots(folder).map(drop);
    }
    Err(Code::FingerprintUnsupported
        .with(format!("git overlooks the files in {}", folder.display()))
        .hinted("it is a submodule that is not checked out: empty it, or check it out"))
}

/// A path, and what is there.
type Unstaged = (Vec<u8>, Content);

#[derive(PartialEq, Serialize)]
enum Content {
    Deleted,
    File {
        bytes: Hash,
        is_executable: bool,
    },
    Link(Hash),
    /// A submodule, or a repository that lies in this one.
    Repository {
        commit: String,
        dirty: Option<Hash>,
    },
}

impl Content {
    fn at(path: &Path) -> Result<Self> {
        let found = match path.symlink_metadata() {
            Err(cause)
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(Self::Deleted);
            }
            other => other.at("inspect", path)?,
        };
        if found.is_symlink() {
            let to = path.read_link().at("read the link", path)?;
            Ok(Self::Link(Hash::of(to.as_os_str().as_encoded_bytes())))
        } else if found.is_file() {
            let mut hasher = Hasher::default();
            File::open(path)
                .and_then(|mut file| io::copy(&mut file, &mut hasher))
                .at("read", path)?;
            let is_executable = sys::HAS_MODES && sys::process::is_executable(&found);
            Ok(Self::File { bytes: Hash(hasher.finish()), is_executable })
        } else if path.join(".git").exists() {
            let inner = Checkout::find(path)?;
            if !inner.root.starts_with(path) {
                return Ok(Self::Deleted);
            }
            let inner = inner.fingerprint()?;
            let dirty = inner.dirty.then_some(inner.workspace_digest);
            Ok(Self::Repository { commit: inner.commit_sha, dirty })
        } else {
            Ok(Self::Deleted)
        }
    }
}

/// A copy of the index, for the commands that would lock and rewrite the real one.
struct ScratchIndex<'a> {
    root: &'a Path,
    folder: tempfile::TempDir,
}

impl<'a> ScratchIndex<'a> {
    fn of(checkout: &'a Checkout, time: Option<SystemTime>) -> Result<Self> {
        let folder = tempfile::tempdir().at("create a directory in", &std::env::temp_dir())?;
        // Git distrusts the entries that are as new as the index, so the copy keeps its time,
        // unless it is given an earlier one.
        let copy = || {
            let (mut index, mut copy) =
                (File::open(&checkout.index)?, File::create(folder.path().join("index"))?);
            io::copy(&mut index, &mut copy)?;
            let written = index.metadata()?.modified()?;
            copy.set_modified(time.map_or(written, |time| time.min(written)))
        };
        copy().at("copy", &checkout.index)?;
        Ok(Self { root: &checkout.root, folder })
    }

    fn git(&self, verb: &'static str, arguments: &[&str]) -> Git {
        let index = self.folder.path().join("index");
        Git::new(self.root, verb, arguments).with(|git| git.env("GIT_INDEX_FILE", index))
    }

    fn update(&self, how: &[&str], files: &[&Unstaged]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let list = self.folder.path().join("paths");
        let paths: Vec<_> = files.iter().flat_map(|(path, _)| [path, &b"\0"[..]]).collect();
        let input = fs::write(&list, paths.concat()).and_then(|()| File::open(&list));
        let input = input.at("write", &list)?;
        let git = self.git("update-index", how);
        git.with(|git| git.args(["--no-split-index", "-z", "--stdin"]).stdin(input))
            .bytes()
            .map(drop)
    }
}

impl Snapshot {
    pub fn take(dir: &Path) -> Result<Self> {
        Checkout::find(dir)?.snapshot(None)
    }

    /// Does not take the index's word for a file that was written after `earlier`.
    pub fn take_after(earlier: &Self, dir: &Path) -> Result<Self> {
        Checkout::find(dir)?.snapshot(Some(earlier))
    }

    /// The paths that hold something else than at `earlier`, on disk or in a commit made since.
    pub fn changes_since(&self, earlier: &Self, checkout: &Path) -> Result<Vec<String>> {
        let trees = [&earlier.fingerprint.tree_sha, &self.fingerprint.tree_sha];
        let committed = if trees[0] == trees[1] {
            Vec::new()
        } else {
            let diff = Git::new(checkout, "diff-tree", &git::RAW);
            let diff = diff.with(|git| git.arg("-r").args(trees).arg("--")).bytes();
            git::differences(&diff.map_err(|fault| fault.coded(Code::DiffBaseUnavailable))?)
        };
        let (then, now) = (&earlier.uncommitted, &self.uncommitted);
        let mut changed: BTreeSet<_> = then
            .keys()
            .chain(now.keys())
            .filter(|path| then.get(*path) != now.get(*path))
            .collect();
        for git::Difference { path, before, after } in &committed {
            let was = then.get(path).unwrap_or(before);
            if was == after && !now.contains_key(path) {
                changed.remove(path);
            } else {
                changed.insert(path);
            }
        }
        let mut changed: BTreeSet<_> = changed.into_iter().cloned().collect();
        let moved = changed.iter().filter(|path| path.ends_with('/'));
        let inner: Vec<_> =
            moved.map(|path| earlier.committed_in(path, checkout)).collect::<Result<_>>()?;
        changed.extend(inner.into_iter().flatten());
        Ok(changed.into_iter().collect())
    }

    /// The paths that commits have changed in a submodule since this snapshot; all, if it is new.
    fn committed_in(&self, submodule: &str, checkout: &Path) -> Result<Vec<String>> {
        let folder = checkout.join(submodule);
        if !folder.join(".git").exists() {
            return Ok(Vec::new());
        }
        let in_commit =
            format!("{}:{}", self.fingerprint.tree_sha, submodule.trim_end_matches('/'));
        let before = match self.uncommitted.get(submodule) {
            Some(id) => id.strip_prefix(git::SUBMODULE).map(str::to_owned),
            None => Git::new(checkout, "rev-parse", &["--verify", &in_commit]).text().ok(),
        };
        let list = ["-r", "-z", "--name-only"];
        let diff = |commit: String| {
            let diff = Git::new(&folder, "diff-tree", &list);
            diff.with(|git| git.args([&commit, "HEAD", "--"])).bytes().ok()
        };
        let all = || Git::new(&folder, "ls-tree", &list).with(|git| git.arg("HEAD")).bytes();
        let names = before.and_then(diff).map_or_else(all, Ok)?;
        Ok(git::records(&names).map(|name| format!("{submodule}{}", path_text(name))).collect())
    }
}

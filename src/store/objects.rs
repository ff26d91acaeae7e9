//! The objects of all packs, found by digest and verified on every read.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::pack::{Extent, Index, Pack, PackWriter, damaged};
use super::tree_format::{self, Stored};
use super::{Blob, MAX_DEPTH, Node, SlotId, StatCache, Tree};
use crate::sys::progress::Progress;
use crate::sys::{Digest, Dir, Flush, RelPath, Result};

const DRAFT: &str = ".draft";
/// This many packs of one size class become one, so that few files are ever open.
const MERGE_AT: usize = 16;
const SIZE_CLASSES: [u64; 3] = [256 << 10, 4 << 20, 64 << 20];
/// What the stat cache holds for a pack that was found sound.
const SOUND: Digest = Digest([0; 32]);

/// A pack has the number of the slot that added it.
#[derive(Default)]
pub struct Store {
    packs: BTreeMap<SlotId, Pack>,
    index: HashMap<Digest, (SlotId, Extent)>,
    /// Packs in which something is known to be damaged.
    unsound: HashSet<SlotId>,
}

impl Store {
    pub fn pack_name(id: SlotId) -> String {
        format!("{:012}.pack", id.number())
    }

    pub fn open(dir: &Dir) -> Result<Self> {
        let number = |name: &[u8]| SlotId::from_digits(name.strip_suffix(b".pack")?);
        let mut ids: Vec<_> = dir.names()?.iter().filter_map(|name| number(name)).collect();
        // A later copy of an object is the repair of an earlier one.
        ids.sort();
        let mut store = Self::default();
        for id in ids {
            let pack = Pack::open(dir, &Self::pack_name(id))?;
            let index = pack.index()?;
            store.unsound.extend(index.is_none().then_some(id));
            store.insert(id, pack, index.unwrap_or_default());
        }
        Ok(store)
    }

    pub(super) fn insert(&mut self, id: SlotId, pack: Pack, index: Index) {
        self.index.extend(index.into_iter().map(|(digest, extent)| (digest, (id, extent))));
        self.packs.insert(id, pack);
    }

    pub fn newest_pack(&self) -> Option<SlotId> {
        self.packs.keys().next_back().copied()
    }

    pub fn has(&self, digest: Digest) -> bool {
        self.index.contains_key(&digest)
    }

    fn unpack(&self, digest: Digest, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<bool> {
        let Some((id, extent)) = self.index.get(&digest) else { return Ok(false) };
        self.packs[id].unpack(digest, *extent, sink)
    }

    pub fn is_sound(&self, digest: Digest) -> bool {
        self.unpack(digest, &mut |_| Ok(())).unwrap_or(false)
    }

    /// Hands the file `path` to `sink` piece by piece. Only success proves the pieces right.
    pub fn stream(
        &self,
        path: &RelPath,
        blob: Blob,
        sink: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        self.unpack(blob.digest, sink)?.then_some(()).ok_or_else(|| damaged(&path.to_string()))
    }

    fn bytes(&self, digest: Digest) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut collect = |piece: &[u8]| {
            bytes.extend_from_slice(piece);
            Ok(())
        };
        self.unpack(digest, &mut collect).ok()?.then_some(bytes)
    }

    /// The bytes of the small file `path`.
    pub fn read(&self, path: &RelPath, blob: Blob) -> Result<Vec<u8>> {
        self.bytes(blob.digest).ok_or_else(|| damaged(&path.to_string()))
    }

    /// Loads a tree. Directories that one of the trees `alike` has at the same path are not read.
    pub fn tree(&self, digest: Digest, alike: &[&Tree]) -> Result<Tree> {
        self.subtree(digest, alike, &RelPath::ROOT)
    }

    fn subtree(&self, digest: Digest, alike: &[&Tree], at: &RelPath) -> Result<Tree> {
        let is_it = |tree: &Tree| {
            tree.digest() == digest && !tree.iter().any(|(_, node)| node.holds_foreign())
        };
        if let Some(known) = alike.iter().find(|tree| is_it(tree)) {
            return Ok((*known).clone());
        }
        let entries = self.listing(digest, at)?;
        let loaded = entries.into_par_iter().with_min_len(4).map(|(name, entry)| {
            let node = match entry {
                Stored::Leaf(node) => node,
                Stored::Dir { digest, mode } => {
                    let alike: Vec<_> =
                        alike.iter().filter_map(|tree| tree.get(&name)?.tree()).collect();
                    Node::Dir { tree: self.subtree(digest, &alike, &at.join(&name))?, mode }
                }
            };
            Ok((name, node))
        });
        Ok(loaded.collect::<Result<Vec<_>>>()?.into_iter().collect())
    }

    fn listing(&self, digest: Digest, at: &RelPath) -> Result<Vec<(super::Name, Stored)>> {
        if digest == Tree::EMPTY {
            return Ok(Vec::new());
        }
        let bytes = self.bytes(digest).filter(|_| at.segments().count() <= MAX_DEPTH);
        bytes
            .and_then(|bytes| tree_format::decode(&bytes))
            .ok_or_else(|| damaged(&format!("the listing of /{at}")))
    }

    /// Reads back every file of `trees`.
    pub fn verify(&self, trees: &[&Tree]) -> Result<()> {
        let blobs: HashSet<_> = trees.iter().flat_map(|tree| tree.blobs()).collect();
        let progress = Progress::start("Verifying", Some(blobs.iter().map(|blob| blob.size).sum()));
        let is_damaged = |blob: &&Blob| {
            progress.advance(blob.size);
            !self.is_sound(blob.digest)
        };
        let Some(&bad) = blobs.par_iter().find_any(is_damaged) else { return Ok(()) };
        let leaves: Vec<_> = trees.iter().flat_map(|tree| tree.leaves()).collect();
        let path = leaves.iter().find(|(_, node)| node.blob() == Some(bad)).map(|(path, _)| path);
        Err(damaged(&path.unwrap_or(&RelPath::ROOT).to_string()))
    }

    /// Reads back everything under `roots`, each object once. Gives the objects that are damaged
    /// or missing, and the trees above them.
    pub fn damaged_under(&self, roots: &[Digest]) -> HashSet<Digest> {
        let (mut damaged, mut files) = (HashSet::default(), HashSet::default());
        let mut children = HashMap::<Digest, Vec<Digest>>::default();
        let mut level: HashSet<_> = roots.iter().copied().collect();
        while !level.is_empty() {
            let listings: Vec<_> =
                level.par_drain().map(|tree| (tree, self.listing(tree, &RelPath::ROOT))).collect();
            for (tree, listing) in listings {
                damaged.extend(listing.is_err().then_some(tree));
                let inside = listing.into_iter().flatten().filter_map(|(_, entry)| match entry {
                    Stored::Leaf(node) => {
                        node.blob().map(|blob| blob.digest).inspect(|&file| _ = files.insert(file))
                    }
                    Stored::Dir { digest, .. } => {
                        Some(digest).inspect(|&dir| _ = level.insert(dir))
                    }
                });
                children.insert(tree, inside.collect());
            }
            level.retain(|tree| !children.contains_key(tree));
        }
        damaged.par_extend(files.into_par_iter().filter(|&file| !self.is_sound(file)));
        let mut known = 0;
        while std::mem::replace(&mut known, damaged.len()) < damaged.len() {
            let above = children
                .iter()
                .filter(|(_, inside)| inside.iter().any(|child| damaged.contains(child)));
            damaged.extend(above.map(|(tree, _)| *tree).collect::<Vec<_>>());
        }
        damaged
    }

    /// Adds the tree `digest` and all that it needs to `needed`, passing over trees in `walked`.
    pub fn reach(
        &self,
        digest: Digest,
        at: &RelPath,
        walked: &mut HashSet<Digest>,
        needed: &mut HashSet<Digest>,
    ) -> Result<()> {
        if !walked.insert(digest) {
            return Ok(());
        }
        needed.insert(digest);
        for (name, entry) in self.listing(digest, at)? {
            match entry {
                Stored::Leaf(node) => needed.extend(node.blob().map(|blob| blob.digest)),
                Stored::Dir { digest, .. } => self.reach(digest, &at.join(name), walked, needed)?,
            }
        }
        Ok(())
    }

    /// Reads back each pack that changed since it was last found sound, and forgets its damaged
    /// objects, so that the next capture stores them again.
    pub fn audit(&mut self, dir: &Dir, cache: &StatCache) -> Result<()> {
        let mut suspects = BTreeMap::new();
        for &id in self.packs.keys() {
            let name = Self::pack_name(id);
            let stat = dir.stat(&name)?.filter(|stat| cache.get(name.as_bytes(), stat).is_none());
            suspects.extend(stat.map(|stat| (id, stat)));
        }
        if suspects.is_empty() {
            return Ok(());
        }
        let progress =
            Progress::start("Verifying", Some(suspects.values().map(|stat| stat.size).sum()));
        let objects = self.index.par_iter().filter(|(_, (id, _))| suspects.contains_key(id));
        let objects = objects.inspect(|(_, (_, extent))| progress.advance(extent.length));
        let bad: Vec<_> =
            objects.map(|(digest, _)| *digest).filter(|&digest| !self.is_sound(digest)).collect();
        self.unsound
            .extend(bad.iter().filter_map(|digest| self.index.remove(digest)).map(|(id, _)| id));
        for (id, stat) in suspects.iter().filter(|(id, _)| !self.unsound.contains(id)) {
            cache.put_final(Self::pack_name(*id).as_bytes(), stat, SOUND);
        }
        Ok(())
    }

    /// Durably moves the flushed pack `name` of `from` into `dir`, as pack `id`.
    pub fn publish(from: &Dir, name: &str, dir: &Dir, id: SlotId, cache: &StatCache) -> Result<()> {
        let published = Self::pack_name(id);
        from.rename(name, dir, &published)?;
        dir.sync()?;
        dir.stat(&published)?.inspect(|stat| cache.put_final(published.as_bytes(), stat, SOUND));
        Ok(())
    }

    /// Merges packs of similar size once there are many. Each byte is rewritten a few times at most.
    pub fn merge_small_packs(&mut self, dir: &Dir, cache: &StatCache) -> Result<()> {
        for (smallest, largest) in [0].into_iter().chain(SIZE_CLASSES).zip(SIZE_CLASSES) {
            let sound = self.packs.iter().filter(|(id, _)| !self.unsound.contains(id));
            let class = sound.filter(|(_, pack)| (smallest..largest).contains(&pack.size));
            let ids: Vec<_> = class.map(|(id, _)| *id).collect();
            if ids.len() >= MERGE_AT {
                self.repack(dir, &ids, &|_| true, cache)?;
            }
        }
        Ok(())
    }

    /// The bytes of all packs.
    pub fn size(&self) -> u64 {
        self.packs.values().map(|pack| pack.size).sum()
    }

    /// The compressed bytes of the objects that are not `needed`.
    pub fn garbage(&self, needed: &HashSet<Digest>) -> u64 {
        let unneeded = self.index.iter().filter(|(digest, _)| !needed.contains(digest));
        unneeded.map(|(_, (_, extent))| extent.length).sum()
    }

    /// Deletes every object that is not `needed`.
    pub fn collect(
        &mut self,
        dir: &Dir,
        needed: &HashSet<Digest>,
        cache: &StatCache,
    ) -> Result<()> {
        self.audit(dir, cache)?;
        let mut usage: BTreeMap<_, _> = self.packs.keys().map(|&id| (id, (0, 0))).collect();
        for (digest, (id, extent)) in &self.index {
            let (live, dead) = usage.entry(*id).or_default();
            *(if needed.contains(digest) { live } else { dead }) += extent.length;
        }
        let mut stale: Vec<_> =
            usage.into_iter().filter(|(_, (live, dead))| *live == 0 || *dead > 0).collect();
        // Those that need the least room to rewrite go first, in case the disk is full.
        stale.sort_by_key(|(_, (live, _))| *live);
        // What is left of a needed object may be worth salvaging by hand.
        let is_whole = needed.iter().all(|&digest| digest == Tree::EMPTY || self.has(digest));
        stale.retain(|(id, _)| is_whole || !self.unsound.contains(id));
        stale.iter().try_for_each(|(id, _)| {
            self.repack(dir, &[*id], &|digest| needed.contains(digest), cache)
        })
    }

    /// Replaces the packs `ids`, in ascending order, with one that has the last one's number.
    fn repack(
        &mut self,
        dir: &Dir,
        ids: &[SlotId],
        keep: &dyn Fn(&Digest) -> bool,
        cache: &StatCache,
    ) -> Result<()> {
        let Some(&newest) = ids.last() else { return Ok(()) };
        let mut kept: Vec<_> =
            self.index.iter().filter(|(d, (id, _))| ids.contains(id) && keep(d)).collect();
        kept.sort_unstable_by_key(|(_, (id, extent))| (*id, extent.offset));
        let rewrite = || {
            let (writer, flush) = (PackWriter::create(dir, DRAFT)?, Flush::expecting(1));
            for (digest, (id, extent)) in &kept {
                writer.add_from(&self.packs[id], **digest, *extent)?;
            }
            let merged = writer.finish(&flush)?;
            flush.finish(dir).map(|()| merged)
        };
        dir.remove_all(DRAFT)?;
        let merged = if kept.is_empty() { Ok(None) } else { rewrite() };
        let merged = merged.inspect_err(|_| drop(dir.remove_all(DRAFT)))?;

        // Closed first, since Windows may refuse to replace an open file.
        self.packs.retain(|id, _| !ids.contains(id));
        self.index.retain(|_, (id, _)| !ids.contains(id));
        if let Some((pack, index)) = merged {
            Self::publish(dir, DRAFT, dir, newest, cache)?;
            self.insert(newest, pack, index);
        }
        let mut replaced = ids.iter().filter(|id| !self.packs.contains_key(id));
        replaced.try_for_each(|&id| dir.remove_file(Self::pack_name(id)))
    }
}

//! Remembers a file's digest for as long as its stat stays the same. It is only ever a cache:
//! it is never flushed, each record checks itself, and losing it costs time alone.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::sys::{Digest, Dir, Result, Stat};

const FILE: &str = "stat-cache-1";
/// Records of files not seen this time stay, up to this many beyond twice those that were seen.
const SPARE_RECORDS: usize = 16_384;

/// A fingerprint of name and stat (16 bytes), the digest (32), and a checksum of both (8).
type Record = [u8; 56];

#[derive(Default)]
pub struct StatCache {
    loaded: Vec<u8>,
    positions: HashMap<u128, u32>,
    used: Vec<AtomicBool>,
    added: Mutex<Vec<Record>>,
    needs_rewrite: bool,
}

impl StatCache {
    pub fn load(records: &Dir) -> Self {
        let mut loaded = records.read(FILE).ok().flatten().unwrap_or_default();
        let partial = loaded.len() % size_of::<Record>();
        loaded.truncate(loaded.len() - partial);
        let mut cache = Self { needs_rewrite: partial > 0, loaded, ..Self::default() };
        cache.index();
        cache
    }

    /// An empty cache that will replace the stored one.
    pub fn distrustful() -> Self {
        Self { needs_rewrite: true, ..Self::default() }
    }

    fn index(&mut self) {
        let records: &[Record] = self.loaded.as_chunks().0;
        self.positions.reserve(records.len());
        for (position, record) in (0..).zip(records) {
            let (body, checksum) = record.split_at(48);
            if let (true, Some(key)) = (xxh3_64(body).to_le_bytes() == checksum, body.first_chunk())
            {
                self.positions.insert(u128::from_le_bytes(*key), position);
            }
        }
        self.used.resize_with(records.len(), AtomicBool::default);
    }

    pub fn get(&self, name: &[u8], stat: &Stat) -> Option<Digest> {
        let position = *self.positions.get(&fingerprint(name, stat))? as usize;
        self.used[position].store(true, Ordering::Relaxed);
        let record: &Record = &self.loaded.as_chunks().0[position];
        record[16..].first_chunk().copied().map(Digest)
    }

    /// Remembers the digest of a file that was read after `read_since`, unless the file is so fresh
    /// that one more write could leave its timestamps as they are.
    pub fn put(&self, name: &[u8], stat: &Stat, digest: Digest, read_since: SystemTime) {
        const SECOND: i128 = 1_000_000_000;
        let newest = stat.changed.max(stat.modified);
        // File times advance in ticks of up to 16 ms, or two seconds on file systems like FAT.
        let tick =
            Duration::from_millis(if stat.modified % SECOND == 0 && stat.changed % SECOND == 0 {
                2000
            } else {
                20
            });
        let settled =
            (read_since - tick).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        // Read-only images stamp every file with the epoch, which identifies nothing.
        if newest > SECOND && newest.unsigned_abs() < settled.as_nanos() {
            self.put_final(name, stat, digest);
        }
    }

    /// Remembers the digest of a file that nobody writes again.
    pub fn put_final(&self, name: &[u8], stat: &Stat, digest: Digest) {
        let mut record = [0; 56];
        record[..16].copy_from_slice(&fingerprint(name, stat).to_le_bytes());
        record[16..48].copy_from_slice(&digest.0);
        let checksum = xxh3_64(&record[..48]);
        record[48..].copy_from_slice(&checksum.to_le_bytes());
        self.added.lock().unwrap_or_else(PoisonError::into_inner).push(record);
    }

    /// Saves it so that other users can read it, as they can the files that it describes.
    pub fn save_for_all(&mut self, records: &Dir) -> Result<()> {
        self.write(records, true)
    }

    pub fn save(&mut self, records: &Dir) -> Result<()> {
        self.write(records, false)
    }

    fn write(&mut self, records: &Dir, is_for_all: bool) -> Result<()> {
        let added = std::mem::take(self.added.get_mut().unwrap_or_else(PoisonError::into_inner));
        if added.is_empty() && !self.needs_rewrite {
            return Ok(());
        }
        let loaded = self.loaded.as_chunks().0.iter().zip(&self.used);
        let used =
            loaded.filter(|(_, used)| used.load(Ordering::Relaxed)).map(|(record, _)| *record);
        let mut kept: Vec<Record> = Vec::new();
        if std::mem::take(&mut self.needs_rewrite)
            || self.used.len() > 2 * used.clone().count() + SPARE_RECORDS
        {
            kept.extend(used);
            records.remove_all(FILE)?;
        }
        if is_for_all && records.stat(FILE)?.is_none() {
            records.create_with_mode(FILE, 0o644)?;
        }
        let mut file = records.open_log(FILE)?;
        // A short write leaves a partial record, which the next load notices.
        drop(
            file.write_all(kept.as_flattened()).and_then(|()| file.write_all(added.as_flattened())),
        );
        Ok(())
    }
}

fn fingerprint(name: &[u8], stat: &Stat) -> u128 {
    let Stat { device, inode, size, modified, changed, .. } = *stat;
    let fields = [device, inode, size, modified as u64, changed as u64].map(u64::to_le_bytes);
    xxh3_128_with_seed(fields.as_flattened(), xxh3_64(name))
}

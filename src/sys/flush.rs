//! Makes a batch of writes durable.

use std::fs::File;
use std::path::Path;

use super::{Context, Dir, Result, fault, platform};

/// Up to this many files are flushed singly, because flushing the file system waits for other
/// programs' writes too.
const FEW: usize = 12;

/// Each file and directory of a batch is handed in as it is completed; [`Flush::finish`] returns
/// once they are all on stable storage.
pub struct Flush {
    whole_file_system: bool,
}

impl Flush {
    /// For a batch of about `items` files and directories.
    pub fn expecting(items: usize) -> Self {
        Self { whole_file_system: platform::CAN_FLUSH_FILE_SYSTEM && items > FEW }
    }

    /// Whether each item must be handed in. If not, a caller can spare itself opening them.
    pub fn is_one_by_one(&self) -> bool {
        !self.whole_file_system
    }

    pub fn file(&self, file: &File, path: &Path) -> Result<()> {
        if self.whole_file_system {
            return Ok(());
        }
        fault::step().and_then(|()| platform::write_out(file)).at("flush", path)
    }

    pub fn dir(&self, dir: &Dir) -> Result<()> {
        if self.whole_file_system {
            return Ok(());
        }
        fault::step().and_then(|()| dir.handle.write_out()).at("flush", dir.path())
    }

    /// `dir` is any directory on the batch's file system.
    pub fn finish(self, dir: &Dir) -> Result<()> {
        let barrier = || dir.handle.barrier(self.whole_file_system);
        fault::step().and_then(|()| barrier()).at("flush", dir.path())
    }
}

//! Content-addressed storage: trees of files, the packs that hold them, and slot records.

mod capture;
mod contents;
mod objects;
mod pack;
mod scan;
pub mod sealed;
mod slots;
mod stat_cache;
mod tree;
mod tree_format;
mod tree_writer;

#[cfg(test)]
pub(crate) mod fuzz;

pub use capture::{Capture, NewPack};
pub use contents::{BlobSource, Contents, Cursor};
pub use objects::Store;
pub use scan::{MAX_DEPTH, Scanner};
pub use slots::{SlotId, Slots};
pub use stat_cache::StatCache;
pub use tree::{Blob, Name, Node, Tree};
pub use tree_writer::TreeWriter;
